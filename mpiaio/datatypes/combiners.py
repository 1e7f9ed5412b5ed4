"""The datatype constructors: what each one takes, and how `Get_contents` gives that back."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from mpiaio import constants, errors
from mpiaio._binding import (
    TypeContents,
    TypeState,
    contiguous_type,
    duplicate_type,
    hvector_type,
    indexed_type,
    packed_int64s,
    resized_type,
    struct_type,
    subarray_type,
    vector_type,
)
from mpiaio.datatypes.darray import darray_type
from mpiaio.datatypes.named import BINARY128, NAMED

# Fortran's kinds: the integers' decimal range by size, and the reals by precision and range.
_INTEGER_KINDS: Final = {1: 2, 2: 4, 4: 9, 8: 18, 16: 38}
_REAL_KINDS: Final = {
    (6, 37): (NAMED["REAL4"], NAMED["COMPLEX8"]),
    (15, 307): (NAMED["REAL8"], NAMED["COMPLEX16"]),
    (18, 4931): (NAMED["REAL16"], NAMED["COMPLEX32"]),
    (33, 4931): (BINARY128["REAL16"], BINARY128["COMPLEX32"]),
}


def _f90_integer(r: int) -> TypeState:
    for size, digits in _INTEGER_KINDS.items():
        if r <= digits:
            return duplicate_type(NAMED[f"INTEGER{size}"])
    raise errors.MPIError(errors.ERR_ARG, f"no integer has a range of {r} digits")


def _real_and_complex(p: int, r: int) -> tuple[TypeState, TypeState]:
    for (precision, exponent), states in _REAL_KINDS.items():
        if p <= precision and r <= exponent:
            return states
    raise errors.MPIError(errors.ERR_ARG, f"no real has precision {p} and exponent range {r}")


def _f90_real(p: int, r: int) -> TypeState:
    return duplicate_type(_real_and_complex(p, r)[0])


def _f90_complex(p: int, r: int) -> TypeState:
    return duplicate_type(_real_and_complex(p, r)[1])


_MARKERS: Final = frozenset((NAMED["LB"], NAMED["UB"]))


def _struct(blocklengths: bytes, displacements: bytes, *olds: TypeState) -> TypeState:
    """MPI-1 set a type's bounds with members of the types LB and UB, which hold no data."""
    if _MARKERS.isdisjoint(olds):
        return struct_type(blocklengths, displacements, *olds)
    members = list(zip(_plain(blocklengths), _plain(displacements), olds, strict=True))
    lengths = [0 if old in _MARKERS else length for length, _, old in members]
    data = struct_type(packed_int64s(lengths), displacements, *olds)
    lbs = [at for length, at, old in members if length and old is NAMED["LB"]]
    ubs = [at for length, at, old in members if length and old is NAMED["UB"]]
    lb = min(lbs or [data.lb] * bool(data.typerep.size) + ubs or [0])
    ub = max(ubs or [data.lb + data.typerep.extent, lb])
    return resized_type(lb, ub - lb, data)


def _plain(argument: int | bytes) -> Any:
    return memoryview(argument).cast("q").tolist() if type(argument) is bytes else argument


class Combiner:
    """One constructor.

    Args:
        name: That of its `COMBINER_` constant.
        make: Makes the type, from the arguments and then the input types.
        parameters: The arguments' names. Those in the plural are sequences of one length.
        integers: What `Get_contents` gives as integers, where "#" is that length.
        counts: What it gives as large counts, in the standard's order for the large-count
            constructors. By default, the length if there is one, and all the arguments.
    """

    __slots__ = (
        "_shapes", "counts", "has_many_inputs", "integers", "make", "name", "number", "parameters",
        "sequences",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        make: Callable[..., TypeState],
        parameters: str = "",
        integers: str = "",
        counts: str | None = None,
    ) -> None:
        self.name, self.make, self.parameters = name, make, parameters.split()
        self.number: int = getattr(constants, f"COMBINER_{name}")
        self.has_many_inputs = name == "STRUCT"
        # One bit for each argument.
        self.sequences = sum(1 << at for at, each in enumerate(self.parameters) if each[-1] == "s")
        if counts is None:
            counts = f"# {parameters}" if self.sequences else parameters
        self.integers, self.counts = self.positions(integers), self.positions(counts)
        self._shapes = self._shape(integers), self._shape(counts)

    def positions(self, names: str) -> list[int | None]:
        return [None if name == "#" else self.parameters.index(name) for name in names.split()]

    @staticmethod
    def _shape(names: str) -> tuple[int, int]:
        """How many of these arguments are numbers, and how many are sequences."""
        sequences = sum(name[-1] == "s" for name in names.split())
        return len(names.split()) - sequences, sequences

    def envelope(self, contents: TypeContents) -> tuple[int, int, int, int, int]:
        (integers, integer_arrays), (counts, count_arrays) = self._shapes
        integers += integer_arrays * contents.length
        counts += count_arrays * contents.length
        return integers, 0, counts, len(contents.inputs), self.number

    def lengths_error(self, arguments: Sequence[int | bytes], inputs: int) -> ValueError:
        named = self.keywords(arguments).items()
        found = [f"{len(value)} {name}" for name, value in named if type(value) is list]
        found += [f"{inputs} datatypes"] * self.has_many_inputs
        return ValueError(f"expecting sequences of one length, got {', '.join(found)}")

    def keywords(self, arguments: Sequence[int | bytes]) -> dict[str, Any]:
        """The arguments as a program would pass them."""
        return dict(zip(self.parameters, map(_plain, arguments), strict=True))


DUP: Final = Combiner("DUP", duplicate_type)
CONTIGUOUS: Final = Combiner("CONTIGUOUS", contiguous_type, "count")
VECTOR: Final = Combiner("VECTOR", vector_type, "count blocklength stride")
HVECTOR: Final = Combiner("HVECTOR", hvector_type, "count blocklength stride")
INDEXED: Final = Combiner("INDEXED", indexed_type, "blocklengths displacements")
HINDEXED: Final = Combiner("HINDEXED", struct_type, "blocklengths displacements")
INDEXED_BLOCK: Final = Combiner("INDEXED_BLOCK", indexed_type, "blocklength displacements")
HINDEXED_BLOCK: Final = Combiner("HINDEXED_BLOCK", struct_type, "blocklength displacements")
STRUCT: Final = Combiner("STRUCT", _struct, "blocklengths displacements")
SUBARRAY: Final = Combiner(
    "SUBARRAY", subarray_type, "sizes subsizes starts order", "# order", "sizes subsizes starts"
)
DARRAY: Final = Combiner(
    "DARRAY",
    darray_type,
    "size rank gsizes distribs dargs psizes order",
    "size rank # distribs dargs psizes order",
    "gsizes",
)
RESIZED: Final = Combiner("RESIZED", resized_type, "lb extent")
F90_INTEGER: Final = Combiner("F90_INTEGER", _f90_integer, "r", "r", "")
F90_REAL: Final = Combiner("F90_REAL", _f90_real, "p r", "p r", "")
F90_COMPLEX: Final = Combiner("F90_COMPLEX", _f90_complex, "p r", "p r", "")
FORTRAN_KINDS: Final = (F90_INTEGER, F90_REAL, F90_COMPLEX)
