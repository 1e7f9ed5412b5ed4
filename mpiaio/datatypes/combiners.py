"""Making a type map from a constructor's arguments, and giving those arguments back."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from mpiaio import errors
from mpiaio.constants import (
    COMBINER_CONTIGUOUS,
    COMBINER_DARRAY,
    COMBINER_DUP,
    COMBINER_F90_COMPLEX,
    COMBINER_F90_INTEGER,
    COMBINER_F90_REAL,
    COMBINER_HINDEXED,
    COMBINER_HINDEXED_BLOCK,
    COMBINER_HVECTOR,
    COMBINER_INDEXED,
    COMBINER_INDEXED_BLOCK,
    COMBINER_NAMED,
    COMBINER_RESIZED,
    COMBINER_STRUCT,
    COMBINER_SUBARRAY,
    COMBINER_VECTOR,
)
from mpiaio.datatypes import grids, typemap
from mpiaio.datatypes.named import NAMED
from mpiaio.datatypes.typemap import TypeContents, TypeState

# Fortran's kinds by size: their decimal range and, for reals, their precision before it.
_INTEGER_KINDS: Final = {1: 2, 2: 4, 4: 9, 8: 18, 16: 38}
_REAL_KINDS: Final = {4: (6, 37), 8: (15, 307), 16: (18, 4931)}


def _contiguous(old: TypeState, count: int) -> TypeState:
    return typemap.vector(old, 1, count, 0)


def _vector(old: TypeState, count: int, blocklength: int, stride: int) -> TypeState:
    return typemap.vector(old, count, blocklength, stride * old.typerep.extent)


def _indexed(
    old: TypeState, blocklengths: Sequence[int], displacements: Sequence[int]
) -> TypeState:
    extent = old.typerep.extent
    return typemap.indexed(old, blocklengths, [index * extent for index in displacements])


def _indexed_block(old: TypeState, blocklength: int, displacements: Sequence[int]) -> TypeState:
    return _indexed(old, [blocklength] * len(displacements), displacements)


def _hindexed_block(old: TypeState, blocklength: int, displacements: Sequence[int]) -> TypeState:
    return typemap.indexed(old, [blocklength] * len(displacements), displacements)


def _struct(
    *olds: TypeState, blocklengths: Sequence[int], displacements: Sequence[int]
) -> TypeState:
    return typemap.struct(olds, blocklengths, displacements)


def _f90_integer(r: int) -> TypeState:
    for size, digits in _INTEGER_KINDS.items():
        if r <= digits:
            return typemap.duplicate(NAMED[f"INTEGER{size}"])
    raise errors.MPIError(errors.ERR_ARG, f"no integer has a range of {r} digits")


def _real_size(p: int, r: int) -> int:
    for size, (precision, exponent) in _REAL_KINDS.items():
        if p <= precision and r <= exponent:
            return size
    raise errors.MPIError(errors.ERR_ARG, f"no real has precision {p} and exponent range {r}")


def _f90_real(p: int, r: int) -> TypeState:
    return typemap.duplicate(NAMED[f"REAL{_real_size(p, r)}"])


def _f90_complex(p: int, r: int) -> TypeState:
    return typemap.duplicate(NAMED[f"COMPLEX{2 * _real_size(p, r)}"])


class _Combiner(NamedTuple):
    number: int
    make: Callable[..., TypeState]
    # What `Get_contents` gives as integers and as large counts. "#" is the arrays' length.
    integers: str = ""
    counts: str = ""


_COMBINERS: Final = {
    "DUP": _Combiner(COMBINER_DUP, typemap.duplicate),
    "CONTIGUOUS": _Combiner(COMBINER_CONTIGUOUS, _contiguous, "", "count"),
    "VECTOR": _Combiner(COMBINER_VECTOR, _vector, "", "count blocklength stride"),
    "HVECTOR": _Combiner(COMBINER_HVECTOR, typemap.vector, "", "count blocklength stride"),
    "INDEXED": _Combiner(COMBINER_INDEXED, _indexed, "", "# blocklengths displacements"),
    "HINDEXED": _Combiner(COMBINER_HINDEXED, typemap.indexed, "", "# blocklengths displacements"),
    "INDEXED_BLOCK": _Combiner(
        COMBINER_INDEXED_BLOCK, _indexed_block, "", "# blocklength displacements"
    ),
    "HINDEXED_BLOCK": _Combiner(
        COMBINER_HINDEXED_BLOCK, _hindexed_block, "", "# blocklength displacements"
    ),
    "STRUCT": _Combiner(COMBINER_STRUCT, _struct, "", "# blocklengths displacements"),
    "SUBARRAY": _Combiner(COMBINER_SUBARRAY, grids.subarray, "# order", "sizes subsizes starts"),
    "DARRAY": _Combiner(
        COMBINER_DARRAY, grids.darray, "size rank # distribs dargs psizes order", "gsizes"
    ),
    "RESIZED": _Combiner(COMBINER_RESIZED, typemap.resized, "", "lb extent"),
    "F90_INTEGER": _Combiner(COMBINER_F90_INTEGER, _f90_integer, "r"),
    "F90_REAL": _Combiner(COMBINER_F90_REAL, _f90_real, "p r"),
    "F90_COMPLEX": _Combiner(COMBINER_F90_COMPLEX, _f90_complex, "p r"),
}


def _check(contents: TypeContents) -> None:
    lengths = {
        name: len(value) for name, value in contents.parameters.items() if type(value) is array
    }
    if contents.combiner == "STRUCT":
        lengths["datatypes"] = len(contents.inputs)
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{length} {name}" for name, length in lengths.items())
        raise ValueError(f"expecting sequences of one length, got {found}")
    for name in ("count", "blocklength", "blocklengths"):
        value = contents.parameters.get(name, 0)
        lowest = min(value, default=0) if type(value) is array else value
        if lowest < 0:
            error_class = errors.ERR_COUNT if name == "count" else errors.ERR_ARG
            raise errors.MPIError(error_class, f"{name} cannot be negative, got {lowest}")


def build(contents: TypeContents) -> TypeState:
    """Make the type with these contents, whose parameters must be integers and arrays."""
    _check(contents)
    try:
        state = _COMBINERS[contents.combiner].make(*contents.inputs, **contents.parameters)
    except OverflowError:
        detail = "the datatype's size or bounds would not fit in 64 bits"
        raise errors.MPIError(errors.ERR_COUNT, detail) from None
    state.contents = contents
    return state


def combiner_of(state: TypeState) -> int:
    return _COMBINERS[state.contents.combiner].number if state.contents else COMBINER_NAMED


def plain_parameters(contents: TypeContents) -> dict[str, Any]:
    items = contents.parameters.items()
    return {name: value.tolist() if type(value) is array else value for name, value in items}


def integers_and_counts(contents: TypeContents) -> tuple[list[int], list[int]]:
    """The arguments, in the standard's order for types made by the large-count constructors."""
    arrays = (value for value in contents.parameters.values() if type(value) is array)
    length = len(next(arrays, ()))

    def flatten(names: str) -> list[int]:
        values = (contents.parameters.get(name, length) for name in names.split())
        return [
            number for value in values for number in (value if type(value) is array else [value])
        ]

    combiner = _COMBINERS[contents.combiner]
    return flatten(combiner.integers), flatten(combiner.counts)
