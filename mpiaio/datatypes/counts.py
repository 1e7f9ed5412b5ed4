"""Measuring a message that may end inside an item: in items, elements or bytes."""

from collections.abc import Callable
from operator import attrgetter, index

from mpiaio import errors
from mpiaio._binding import TypeState
from mpiaio.constants import UNDEFINED
from mpiaio.objects.handle import Handle

Measure = Callable[[TypeState], int]

NATIVE_BYTES: Measure = attrgetter("typerep.size")
EXTERNAL_BYTES: Measure = attrgetter("external_size")
_ELEMENTS: Measure = attrgetter("element_count")


def checked_count(count: int) -> int:
    if index(count) < 0:
        raise errors.MPIError(errors.ERR_COUNT, f"a count cannot be negative, got {count}")
    return index(count)


def remeasure(state: TypeState, amount: int, given: Measure, wanted: Measure) -> tuple[int, int]:
    """The whole elements within an amount of packed items, in another measure; and the rest."""
    if given(state) == 0:
        return 0, amount
    items, amount = divmod(amount, given(state))
    total = items * wanted(state)
    for count, part in state.parts if amount else ():
        if amount < count * given(part):
            more, amount = remeasure(part, amount, given, wanted)
            return total + more, amount
        amount -= count * given(part)
        total += count * wanted(part)
    return total, amount


def _state_of(datatype: Handle[TypeState]) -> TypeState:
    if not isinstance(getattr(datatype, "_state", None), TypeState):
        raise TypeError(f"expected MPI.Datatype, got {type(datatype).__name__}")
    return datatype._live()


def count_of(datatype: Handle[TypeState], nbytes: int) -> int:
    """The number of items in packed bytes; UNDEFINED if they end inside one."""
    size = _state_of(datatype).typerep.size
    if size == 0:
        return UNDEFINED if nbytes else 0
    return UNDEFINED if nbytes % size else nbytes // size


def elements_of(datatype: Handle[TypeState], nbytes: int) -> int:
    """The number of elementary values in packed bytes; UNDEFINED if they end inside one."""
    elements, rest = remeasure(_state_of(datatype), nbytes, NATIVE_BYTES, _ELEMENTS)
    return UNDEFINED if rest else elements


def bytes_of_elements(datatype: Handle[TypeState], count: int) -> int:
    """The number of packed bytes in the first `count` elementary values of such items."""
    return remeasure(_state_of(datatype), checked_count(count), _ELEMENTS, NATIVE_BYTES)[0]
