"""The datatype constructors: what each one takes, and how `Get_contents` gives that back."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from mpiaio import constants, errors
from mpiaio._binding import (
    TypeContents,
    TypeState,
    build_type,
    contiguous_type,
    duplicate_type,
    hvector_type,
    indexed_type,
    resized_type,
    struct_type,
    subarray_type,
    vector_type,
)
from mpiaio.datatypes.darray import darray_type
from mpiaio.datatypes.named import NAMED

# Fortran's kinds by size: their decimal range and, for reals, their precision before it.
_INTEGER_KINDS: Final = {1: 2, 2: 4, 4: 9, 8: 18, 16: 38}
_REAL_KINDS: Final = {4: (6, 37), 8: (15, 307), 16: (18, 4931)}


def _f90_integer(r: int) -> TypeState:
    for size, digits in _INTEGER_KINDS.items():
        if r <= digits:
            return duplicate_type(NAMED[f"INTEGER{size}"])
    raise errors.MPIError(errors.ERR_ARG, f"no integer has a range of {r} digits")


def _real_size(p: int, r: int) -> int:
    for size, (precision, exponent) in _REAL_KINDS.items():
        if p <= precision and r <= exponent:
            return size
    raise errors.MPIError(errors.ERR_ARG, f"no real has precision {p} and exponent range {r}")


def _f90_real(p: int, r: int) -> TypeState:
    return duplicate_type(NAMED[f"REAL{_real_size(p, r)}"])


def _f90_complex(p: int, r: int) -> TypeState:
    return duplicate_type(NAMED[f"COMPLEX{2 * _real_size(p, r)}"])


def _plain(argument: int | bytes) -> Any:
    return memoryview(argument).cast("q").tolist() if type(argument) is bytes else argument


class Combiner:
    """One constructor.

    Args:
        name: That of its `COMBINER_` constant.
        make: Makes the type, from the arguments and then the input types.
        parameters: The arguments' names. Those in the plural are sequences of one length.
        integers: What `Get_contents` gives as integers, where "#" is that length.
        counts: What it gives as large counts. By default, the length if any and all arguments.
    """

    __slots__ = (
        "_counts", "_integers", "has_many_inputs", "make", "name", "number", "parameters",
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
        positions = [*self.parameters, "#"].index
        self._integers = [*map(positions, integers.split())]
        self._counts = [*map(positions, counts.split())]

    def lengths_error(self, arguments: Sequence[int | bytes], inputs: int) -> ValueError:
        named = self.keywords(arguments).items()
        found = [f"{len(value)} {name}" for name, value in named if type(value) is list]
        found += [f"{inputs} datatypes"] * self.has_many_inputs
        return ValueError(f"expecting sequences of one length, got {', '.join(found)}")

    def keywords(self, arguments: Sequence[int | bytes]) -> dict[str, Any]:
        """The arguments as a program would pass them."""
        return dict(zip(self.parameters, map(_plain, arguments), strict=True))

    def _length(self, arguments: Sequence[Any]) -> int:
        return len(arguments[self.sequences.bit_length() - 1]) // 8 if self.sequences else 0

    def envelope(self, arguments: Sequence[int | bytes]) -> tuple[int, int]:
        """The lengths of the lists of `integers_and_counts`."""
        length, sequences = self._length(arguments), self.sequences
        integers = counts = 0
        for at in self._integers:
            integers += length if sequences >> at & 1 else 1
        for at in self._counts:
            counts += length if sequences >> at & 1 else 1
        return integers, counts

    def integers_and_counts(self, arguments: Sequence[int | bytes]) -> tuple[list[int], list[int]]:
        """The arguments, in the standard's order for the large-count constructors."""
        values = (*arguments, self._length(arguments))
        return _flattened(values, self._integers), _flattened(values, self._counts)


def _flattened(values: Sequence[int | bytes], positions: Sequence[int]) -> list[int]:
    numbers: list[int] = []
    for at in positions:
        value = values[at]
        if isinstance(value, int):
            numbers.append(value)
        else:
            numbers += memoryview(value).cast("q").tolist()
    return numbers


DUP: Final = Combiner("DUP", duplicate_type)
CONTIGUOUS: Final = Combiner("CONTIGUOUS", contiguous_type, "count")
VECTOR: Final = Combiner("VECTOR", vector_type, "count blocklength stride")
HVECTOR: Final = Combiner("HVECTOR", hvector_type, "count blocklength stride")
INDEXED: Final = Combiner("INDEXED", indexed_type, "blocklengths displacements")
HINDEXED: Final = Combiner("HINDEXED", struct_type, "blocklengths displacements")
INDEXED_BLOCK: Final = Combiner("INDEXED_BLOCK", indexed_type, "blocklength displacements")
HINDEXED_BLOCK: Final = Combiner("HINDEXED_BLOCK", struct_type, "blocklength displacements")
STRUCT: Final = Combiner("STRUCT", struct_type, "blocklengths displacements")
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

build: Final[Callable[[TypeContents], TypeState]] = build_type
