"""Writing the generated files, and compiling the libraries."""

import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from mpiaio.libmpi.generate import c, fortran, python

LIBMPI, LIBMPIFORT = "libmpi.so.12", "libmpifort.so.12"

# Libraries that have no code. Each has a name by which programs know MPICH, and needs one of ours.
# Those in preload/ are for LD_PRELOAD: see docs/design/libmpi.md.
_STUBS = {
    "libmpich.so.12": LIBMPI,
    "libmpichfort.so.12": LIBMPIFORT,
    "libmpicxx.so.12": LIBMPI,
    "libmpichcxx.so.12": LIBMPI,
    f"preload/{LIBMPI}": f"$ORIGIN/../{LIBMPI}",
    f"preload/{LIBMPIFORT}": f"$ORIGIN/../{LIBMPIFORT}",
}

FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-fPIC", "-fvisibility=hidden"]


def python_flags() -> list[str]:
    """What library/python.c needs to know of this interpreter."""
    name = f"python{sysconfig.get_config_var('LDVERSION')}"
    executable = "".join(f"\\{byte:03o}" for byte in bytes(Path(sys.executable)))
    return [
        f"-I{sysconfig.get_path('include')}",
        f'-DPYTHON_NAME="{name}"',
        f'-DBUILD_PYTHON="{executable}"',
    ]


def write_sources(built: Path, scratch: Path) -> None:
    files = {
        built / "calls.py": python.module(),
        built / "include/mpi.h": c.header(),
        built / "include/mpif.h": fortran.header(),
        built / "include/mpi.f90": fortran.module(),
        # The linker reads these two for -lmpi and -lmpifort. A wheel cannot hold symbolic links.
        built / "lib/libmpi.so": f"INPUT({LIBMPI})\n",
        built / "lib/libmpifort.so": f"INPUT({LIBMPIFORT})\n",
        scratch / "entry_points.c": c.entry_points(),
        scratch / "fortran_entry_points.c": fortran.entry_points(),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def build(compiler: str, built: Path, scratch: Path) -> None:
    """Fill the directory that the package knows as `BUILT`."""
    write_sources(built, scratch)
    lib, source = built / "lib", c.LIBRARY_SOURCE
    (lib / "preload").mkdir(exist_ok=True)

    def link(path: Path, soname: str, *inputs: object) -> None:
        command = [*shlex.split(compiler), *FLAGS, f"-I{built}/include", f"-I{source}", "-shared"]
        command += f"-Wl,-soname,{soname}", "-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN"
        path.unlink(missing_ok=True)  # running programs have it mapped
        subprocess.run([*command, "-o", str(path), *map(str, inputs)], check=True)

    sources = [scratch / "entry_points.c", source / "runtime.c", source / "python.c"]
    link(lib / LIBMPI, LIBMPI, "-O1", *python_flags(), *sources, "-ldl", "-lm", "-pthread")
    sources = [scratch / "fortran_entry_points.c", source / "fortran.c"]
    link(lib / LIBMPIFORT, LIBMPIFORT, "-Og", *sources, lib / LIBMPI)
    empty = scratch / "empty.c"
    empty.write_text("")
    for name, needed in _STUBS.items():
        link(scratch / "needed.so", needed, "-nostdlib", empty)  # it only lends its name
        link(lib / name, Path(name).name, "-nostdlib", empty, scratch / "needed.so")
