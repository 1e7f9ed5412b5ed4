"""The handles of datatypes, and their contents in the two forms that C has."""

import functools
import operator
from typing import Final

from mpiaio import MPI, errors
from mpiaio._binding import TypeContents, TypeState, set_compiled_meanings
from mpiaio.datatypes.combiners import Combiner
from mpiaio.datatypes.named import BINARY128, NAMED

_Contents = tuple[list[int], list[int], list[int], list[MPI.Datatype]]
_Array = tuple[int, int]  # the address and the length of one of the program's

_NAMED_HANDLES: Final[dict[TypeState, int]] = {
    state: getattr(MPI, name).handle for name, state in BINARY128.items()
}

# Which of a constructor's arguments are addresses, unless it was the large-count one. The other
# numbers are integers.
_ADDRESSES: Final = {
    "HVECTOR": "stride",
    "HINDEXED": "displacements",
    "HINDEXED_BLOCK": "displacements",
    "STRUCT": "displacements",
    "RESIZED": "lb extent",
}


def prepare() -> None:
    meanings = {NAMED[name]: state for name, state in BINARY128.items()}
    set_compiled_meanings(MPI.Datatype._integers, meanings)


def borrowed_handle(datatype: MPI.Datatype) -> int:
    """For a callback. It lasts while the object does."""
    return _NAMED_HANDLES.get(datatype._state, datatype._handle)


def handle_of(datatype: MPI.Datatype, has_large_counts: bool) -> int:
    datatype._state.has_large_counts |= has_large_counts
    return _NAMED_HANDLES.get(datatype._state) or datatype.handle


@functools.cache
def _small_positions(combiner: Combiner) -> tuple[list[int | None], list[int | None]]:
    names, addresses = list(combiner.parameters), _ADDRESSES.get(combiner.name, "")
    if combiner.sequences:  # their length goes ahead of them, but behind a darray's size and rank
        names.insert(2 if combiner.name == "DARRAY" else 0, "#")
    integers = " ".join(name for name in names if name not in addresses.split())
    return combiner.positions(integers), combiner.positions(addresses)


def _small_numbers(contents: TypeContents) -> tuple[list[int], list[int]] | None:
    """The integers and the addresses. None if only the large-count form can give them."""
    integers, addresses = map(contents.numbers, _small_positions(contents.combiner))
    fits = not integers or (min(integers) >= -(2**31) and max(integers) < 2**31)
    return (integers, addresses) if fits else None


def _numbers(datatype: MPI.Datatype, may_be_large: bool) -> tuple[list[int], list[int], list[int]]:
    state = datatype._live()
    if state.contents is None:
        return [], [], []
    if not (may_be_large and state.has_large_counts) and (small := _small_numbers(state.contents)):
        return *small, []
    if not may_be_large:
        raise errors.MPIError(errors.ERR_TYPE, "the type has large counts: use the _c form")
    combiner = state.contents.combiner
    return state.contents.numbers(combiner.integers), [], state.contents.numbers(combiner.counts)


def envelope(datatype: MPI.Datatype, may_be_large: bool = True) -> tuple[int, ...]:
    return *map(len, _numbers(datatype, may_be_large)), *datatype.Get_envelope()[3:]


def small_envelope(datatype: MPI.Datatype) -> tuple[int, ...]:
    integers, addresses, _, types, combiner = envelope(datatype, may_be_large=False)
    return integers, addresses, types, combiner


def contents(datatype: MPI.Datatype, *arrays: _Array, may_be_large: bool = True) -> _Contents:
    """The arrays are checked first, since `Get_contents` takes a handle of each input type."""
    numbers = _numbers(datatype, may_be_large)
    needed = *map(len, numbers), datatype.Get_envelope()[3]
    room = tuple(length if address else 0 for address, length in arrays)
    if datatype._state.contents is not None and any(map(operator.gt, needed, room)):
        raise errors.MPIError(errors.ERR_ARG, f"the arrays have room for {room}, but need {needed}")
    return *numbers, datatype.Get_contents()[3]


def small_contents(
    datatype: MPI.Datatype, integers: _Array, addresses: _Array, types: _Array
) -> tuple[list[int], list[int], list[MPI.Datatype]]:
    found = contents(datatype, integers, addresses, (0, 0), types, may_be_large=False)
    return found[0], found[1], found[3]
