"""Attributes across languages. C's value is a pointer, and Fortran's is an integer.

Fortran reads C's pointer as an integer. C reads Fortran's integer through a pointer to it.
"""

from contextlib import suppress
from typing import Any, Final, Self

from mpiaio import MPI, errors
from mpiaio._binding import call_function
from mpiaio.constants import PREDEFINED_KEYS
from mpiaio.libmpi.arguments import as_int32
from mpiaio.libmpi.callbacks import Cells, call_subroutine, check
from mpiaio.runtime import process

# How a call or a callback takes values.
POINTER: Final = "pointer"
ADDRESS: Final = "address"
INTEGER: Final = "integer"  # MPI-1's Fortran

# The predefined values that C has been given a pointer to. Programs keep such a pointer, so each
# key of each object has one place.
_predefined: dict[tuple[int, int], Cells] = {}
_keys: set[int] = set()  # all that were made here. None is ever made twice


class Value(int):
    """To Python it is an integer."""

    cells: Cells | None

    def __new__(cls, value: int, form: str) -> Self:
        self = super().__new__(cls, value)
        self.cells = None if form == POINTER else Cells(value)
        return self


def _in_form(value: object, form: str) -> int:
    if not isinstance(value, int):
        raise errors.MPIError(errors.ERR_KEYVAL, "the attribute's value is a Python object")
    if form == POINTER and isinstance(value, Value) and value.cells:
        return value.cells.addresses[0]
    return as_int32(value) if form == INTEGER else int(value)


def get(owner: Any, keyval: int, form: str) -> tuple[int | None, bool]:
    if keyval - 1 in PREDEFINED_KEYS:  # as mpif.h has it
        keyval -= 1
    if (value := owner.Get_attr(keyval)) is None:
        return None, False
    if keyval == MPI.UNIVERSE_SIZE and not process.job().universe_is_stated:
        return None, False  # as under Hydra: programs take a value for a limit on what they spawn
    if form == POINTER and keyval in PREDEFINED_KEYS and keyval != MPI.WIN_BASE:
        cells = _predefined.setdefault((owner._handle, keyval), Cells(value))
        cells.set(0, value)
        return cells.addresses[0], True
    return _in_form(value, form), True


def new_key(cls: Any, copy: int, delete: int, state: int, form: str) -> int:
    def on_copy(owner: Any, keyval: int, value: object) -> object:
        given = owner._handle, keyval, state, _in_form(value, form)
        cells = Cells(*given, 0, 0)
        if form == POINTER:
            check(call_function(copy, *given, *cells.addresses[4:]))
        else:
            call_subroutine(copy, *cells.addresses)
        if not cells.value(5, 4):
            return NotImplemented
        return Value(cells.value(4, 4 if form == INTEGER else 8), form)

    def on_delete(owner: Any, keyval: int, value: object) -> None:
        given = owner._handle, keyval, _in_form(value, form), state
        if form == POINTER:
            check(call_function(delete, *given))
        else:
            cells = Cells(*given)
            call_subroutine(delete, *cells.addresses)

    keyval: int = cls.Create_keyval(on_copy if copy else None, on_delete if delete else None)
    _keys.add(keyval)
    return keyval


def free_key(cls: Any, keyval: int) -> int:
    """Libraries free a key from its delete callback and again afterwards, which MPICH allows."""
    if keyval not in _keys:
        cls._keyval(keyval)
    with suppress(errors.MPIError):
        cls.Free_keyval(keyval)
    return MPI.KEYVAL_INVALID
