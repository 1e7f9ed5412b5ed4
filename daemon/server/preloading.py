"""The environment in which a rank that was written for another MPI gets mpiaio.

A program that was built for MPICH gets libmpi through LD_PRELOAD, and Python gets the hook for
`import mpi4py` through a sitecustomize on PYTHONPATH.
"""

import functools
import os
from importlib.util import find_spec

# Each has a name that programs know MPICH by, so the loader never looks for MPICH's own file. That
# matters because LD_LIBRARY_PATH loses to a program's RPATH. See docs/design/libmpi.md.
_STUBS = (
    *("preload/libmpi.so.12", "preload/libmpifort.so.12", "libmpicxx.so.12"),
    *("libmpich.so.12", "libmpichfort.so.12", "libmpichcxx.so.12"),
)

# No process has this descriptor. If a wrapper script drops LD_PRELOAD, the real MPICH fails on it,
# where it would otherwise make each rank a world of one.
_NO_DESCRIPTOR = str(2**31 - 1)


@functools.cache
def _in_package(path: str) -> str:
    """A path within the installed `mpiaio`, which the daemon must not import."""
    spec = find_spec("mpiaio")
    assert spec and spec.submodule_search_locations, "it is installed together with the daemon"
    return os.path.join(spec.submodule_search_locations[0], path)


@functools.cache
def _libraries() -> list[str]:
    directory = _in_package("libmpi/built/lib")
    if {" ", ":", "$"} & set(directory):  # LD_PRELOAD has no way to quote these
        directory = f"/proc/{os.getpid()}/fd/{os.open(directory, os.O_PATH)}"
    return [os.path.join(directory, stub) for stub in _STUBS]


def variables_for(environment: dict[str, str], python: str) -> dict[str, str]:
    """A tool that the user preloads stays ahead of libmpi."""
    preloaded = environment.get("LD_PRELOAD", "").replace(":", " ").split()
    sanitizer = environment.get("ASAN_OPTIONS", "").split(":")
    modules = path.split(os.pathsep) if (path := environment.get("PYTHONPATH")) else []
    return {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([_in_package("dropin/site"), *modules])),
        "LD_PRELOAD": " ".join(dict.fromkeys(preloaded + _libraries())),
        # Or a program that was built with -fsanitize=address would refuse any preloaded library.
        "ASAN_OPTIONS": ":".join(
            dict.fromkeys(filter(None, ["verify_asan_link_order=0", *sanitizer]))
        ),
        "MPI4PY_MPIABI": "mpich",  # its wheels would look for an installed MPI
        "MPIAIO_PYTHON": python,
        "PMI_FD": _NO_DESCRIPTOR,
    }
