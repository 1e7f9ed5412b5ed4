from collections.abc import Sequence
from typing import TypeVar

from mpiaio.requests.status import Status

_T = TypeVar("_T")

# A width is 4 or 8 bytes. A null address raises ERR_ARG, unless there is nothing to read or write.

def load(address: int, width: int) -> int: ...
def load_array(address: int, width: int, count: int) -> list[int]: ...
def store(address: int, width: int, value: int | None) -> None:
    """None stores nothing, and a value that does not fit becomes `UNDEFINED`."""

def store_array(address: int, width: int, values: Sequence[int] | None, room: int) -> None: ...
def load_text(address: int) -> str: ...
def store_text(address: int, text: str | None, room: int) -> int:
    """Store what fits, with a terminator, and return its length."""

def load_status(address: int, may_be_ignored: bool = False) -> Status | None:
    """A copy; or None for `MPI_STATUS_IGNORE`, if that is allowed."""

def store_status(address: int, status: Status | None, with_error: bool = False) -> None: ...
def load_statuses(address: int, count: int) -> list[Status] | None: ...
def store_statuses(address: int, statuses: list[Status] | None) -> None: ...
def object_of(cls: type[_T], handle: int) -> _T:
    """The object with a C handle, as an instance of this class. Its methods check that it fits."""

def call_function(address: int, *arguments: int) -> int:
    """Call a C function or a Fortran subroutine, with up to seven integers and addresses."""

def locate_code(address: int) -> tuple[str, int]:
    """The file that has this code, which is empty for the program's own, and the address in it."""

def flush_compiled_output() -> None:
    """Write out the buffers of C's streams and of gfortran's units."""
