"""Versions, the host's name, and timers. These work before `Init` and after `Finalize`."""

import operator
import os
from typing import Final

from mpiaio import __version__, errors
from mpiaio._binding import hooks
from mpiaio.constants import SUBVERSION, VERSION
from mpiaio.objects.info import INFO_NULL, Info

_HOST: Final = os.uname().nodename


def Get_version() -> tuple[int, int]:
    """Return the version of the MPI standard that mpiaio follows."""
    return VERSION, SUBVERSION


def Get_library_version() -> str:
    """Return mpiaio's name and version."""
    return f"mpiaio {__version__}"


def get_vendor() -> tuple[str, tuple[int, int, int]]:
    """Return "mpiaio" and its version."""
    major, minor, micro = map(int, __version__.split(".")[:3])
    return "mpiaio", (major, minor, micro)


def Get_abi_version() -> tuple[int, int]:
    """Return `(-1, -1)`, which says that libmpi has MPICH's ABI, and not the standard one."""
    return -1, -1


def Get_abi_info() -> Info:
    """Return a null info object, since libmpi does not have the standard ABI."""
    return Info(INFO_NULL)


def Get_abi_fortran_info() -> Info:
    """Return a null info object, as `Get_abi_info` does."""
    return Info(INFO_NULL)


def Get_processor_name() -> str:
    """Return the name of this host."""
    return _HOST


def Pcontrol(level: int) -> None:
    """Switch the wrappers of `mpiaio.profiling` off (0) or on (1), or ask them to flush (2)."""
    if not 0 <= operator.index(level) <= 2:
        raise errors.MPIError(errors.ERR_ARG, f"profiling level {level} is not 0, 1 or 2")
    if level != 2:
        hooks.paused = not level
