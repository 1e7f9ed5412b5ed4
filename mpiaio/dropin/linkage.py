"""Making extensions get mpiaio's libmpi, and telling those that are linked to another."""

import os
import struct  # itself compiled, so it must be loaded before any module is checked

from mpiaio.libmpi import LIB

ONLY_MPICH = (
    "mpiaio stands in only for MPICH's libmpi.so.12: use a build for MPICH, "
    "or run under that MPI's own launcher"
)

_MPI_LIBRARIES = ("libmpi", "libmpich", "libmpi_abi", "libmpi_cray", "libmpi_ibm")
_OURS = (
    *("libmpi.so.12", "libmpifort.so.12", "libmpicxx.so.12"),
    *("libmpich.so.12", "libmpichfort.so.12", "libmpichcxx.so.12"),
)

# From the ELF specification.
_ELF_64_BIT_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB = 1, 5


def _needed_libraries(fd: int) -> list[str]:
    header = os.pread(fd, 64, 0)
    if len(header) < 64 or not header.startswith(_ELF_64_BIT_LITTLE_ENDIAN):
        return []
    table, count = struct.unpack_from("<32xQ16xH", header)
    # Each segment's kind, place in the file, address and size.
    segments = list(struct.iter_unpack("<I4xQQ8xQ16x", os.pread(fd, 56 * count, table)))
    entries = [
        entry
        for kind, offset, _, size in segments
        if kind == _PT_DYNAMIC
        for entry in struct.iter_unpack("<qQ", os.pread(fd, size, offset))
    ]
    strings = dict(entries).get(_DT_STRTAB, -1)
    return [
        os.fsdecode(os.pread(fd, 256, offset + strings - address + name).partition(b"\0")[0])
        for kind, offset, address, size in segments
        if kind == _PT_LOAD and address <= strings < address + size
        for tag, name in entries
        if tag == _DT_NEEDED
    ]


def load_libmpi() -> None:
    """Once a name is loaded, the loader looks for no file of that name, whatever an RPATH says."""
    if _OURS[-1] in os.environ.get("LD_PRELOAD", ""):  # the launcher has seen to it
        return
    import ctypes

    for name in _OURS:
        ctypes.CDLL(os.path.join(LIB, name), ctypes.RTLD_GLOBAL)
    if not hasattr(ctypes.CDLL(_OURS[0]), "mpiaio_thread_state"):
        raise RuntimeError("MPICH's libmpi is loaded already: call mpiaio.replace_mpi4py() earlier")


def foreign_library_of(path: str) -> str | None:
    """The other MPI library that a shared object names among its own dependencies, if any."""
    with open(path, "rb", buffering=0) as file:
        libraries = _needed_libraries(file.fileno())
    for library in (library for library in libraries if library not in _OURS):
        # Wheels add a hash to the libraries that they bundle: libmpi-1a2b3c4d.so.12.
        if os.path.basename(library).replace("-", ".").partition(".")[0] in _MPI_LIBRARIES:
            return library
    return None
