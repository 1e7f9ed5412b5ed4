"""A program's C functions and Fortran subroutines, as the callables that the Python API takes."""

from array import array
from collections.abc import Callable
from typing import Any

from mpiaio import MPI, errors
from mpiaio._binding import address_of, call_function
from mpiaio.libmpi import datatypes, failures
from mpiaio.libmpi.arguments import as_int32

_MOST_ITEMS = 2**31 - 1


class Cells:
    """Integers for a callback to get by address. One serves as an int too, on little-endian."""

    def __init__(self, *values: int) -> None:
        self._values = array("q", values)
        first = self._values.buffer_info()[0]
        self.addresses = range(first, first + 8 * len(values), 8)

    def set(self, index: int, value: int) -> None:
        self._values[index] = value

    def value(self, index: int, width: int = 8) -> int:
        value = self._values[index]
        return value if width == 8 else as_int32(value)


def check(code: int) -> None:
    if code != MPI.SUCCESS:
        raise errors.CallbackFailed(code, "a callback of the program returned this error")


def call_subroutine(function: int, *addresses: int) -> None:
    """Call Fortran, whose last argument gets the error code."""
    error = Cells(MPI.SUCCESS)
    call_function(function, *addresses, *error.addresses)
    check(error.value(0, 4))


def _required(function: int) -> int:
    if not function:
        raise failures.null_pointer("a callback")
    return function


class _UserFunction:
    """A reduction, which is called alike in both languages. See `UserReduction`."""

    def __init__(self, function: int, is_large: bool) -> None:
        self._function, self._is_large = function, is_large

    def __call__(self, *operands: object) -> None:
        raise errors.MPIError(errors.ERR_OP, "an operation of compiled code cannot reduce objects")

    def on_items(self, inbuf: int, inoutbuf: int, count: int, datatype: MPI.Datatype) -> None:
        step = count if self._is_large else _MOST_ITEMS
        for first in range(0, count, step):
            cells = Cells(min(step, count - first), datatypes.borrowed_handle(datatype))
            offset = first * datatype.extent
            call_function(self._function, inbuf + offset, inoutbuf + offset, *cells.addresses)


def new_op(function: int, commute: bool, is_large: bool) -> MPI.Op:
    return MPI.Op.Create(_UserFunction(_required(function), is_large), commute)


def error_handler(function: int) -> Callable[[Any, int], None]:
    _required(function)

    def handle(owner: Any, code: int) -> None:
        cells = Cells(owner._handle, code)
        call_function(function, *cells.addresses)

    return handle


def start_request(
    query: int, free: int, cancel: int, state: int, in_fortran: bool
) -> MPI.Grequest[Any]:
    def call(function: int, *arguments: int) -> None:
        if function and in_fortran:
            call_subroutine(function, state, *arguments)
        elif function:
            check(call_function(function, state, *arguments))

    def on_cancel(complete: bool) -> None:
        cells = Cells(complete)
        call(cancel, cells.addresses[0] if in_fortran else complete)

    return MPI.Grequest.Start(
        lambda status: call(query, address_of(status)), lambda: call(free), on_cancel
    )


def register_datarep(
    name: str, read: int, write: int, extent: int, state: int, in_fortran: bool
) -> None:
    def conversion(function: int) -> Callable[..., None] | None:
        def convert(
            user: memoryview, datatype: MPI.Datatype, count: int, file: memoryview, position: int
        ) -> None:
            values = datatypes.borrowed_handle(datatype), count, position, state
            cells = Cells(*values)
            handle, number, at, extra = cells.addresses if in_fortran else values
            arguments = address_of(user), handle, number, address_of(file), at, extra
            if in_fortran:
                call_subroutine(function, *arguments)
            else:
                check(call_function(function, *arguments))

        return convert if function else None

    def extent_of(datatype: MPI.Datatype) -> int:
        cells = Cells(datatypes.borrowed_handle(datatype), 0, state)
        if in_fortran:
            call_subroutine(extent, *cells.addresses)
        else:
            check(call_function(extent, cells.value(0), cells.addresses[1], state))
        return cells.value(1)

    _required(extent)
    MPI.Register_datarep(name, conversion(read), conversion(write), extent_of)
