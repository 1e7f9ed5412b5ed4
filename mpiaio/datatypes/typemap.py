"""What handles of a datatype share, and the arithmetic of bounds behind every constructor."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from mpiaio import errors
from mpiaio._binding import CommittedType, Typerep
from mpiaio.datatypes import typereps
from mpiaio.objects.attributes import AttributeTable


class Scalar(NamedTuple):
    """The kind of value that an elementary type holds."""

    # As in NumPy: i, u, f, c, b (logical), S or U. Also bf (bfloat) and x (uninterpreted bytes).
    kind: str
    typechar: str
    typestr: str
    code: str  # what `tocode` gives


class TypeContents(NamedTuple):
    """The constructor that made a type, and its arguments: the standard's envelope and contents."""

    combiner: str
    parameters: dict[str, Any]
    inputs: Sequence["TypeState"]


class TypeState:
    """A type map, kept as two trees: `typerep` says where bytes lie, `parts` what they mean."""

    __slots__ = (
        "alignment",
        "attributes",
        "committed",
        "contents",
        "element",
        "element_count",
        "external_size",
        "handles",
        "is_resized",
        "lb",
        "name",
        "parts",
        "scalar",
        "signature",
        "typerep",
    )

    def __init__(self, typerep: Typerep, lb: int = 0, alignment: int = 1) -> None:
        self.typerep = typerep
        self.lb = lb
        self.alignment = alignment
        self.is_resized = False  # it or a part of it has bounds that the program set
        self.parts: Sequence[tuple[int, TypeState]] = ()  # in packed order, with their counts
        self.scalar: Scalar | None = None  # for an elementary type, which has no parts
        self.element: TypeState | None = None  # the one predefined type that it is made of
        self.element_count = 0
        self.external_size = 0
        self.signature = 0
        self.contents: TypeContents | None = None  # None for a named type
        self.committed: CommittedType | None = None
        self.name = ""
        self.attributes: AttributeTable | None = None
        self.handles = 1  # how many handles the program has to free

    def commit(self, private_handle: object) -> CommittedType:
        if self.committed is None:
            self.committed = CommittedType(self.typerep, self.signature, private_handle)
        return self.committed

    def committed_type(self) -> CommittedType:
        if self.committed is None:
            detail = "the datatype is not committed: call Commit() before using it on data"
            raise errors.MPIError(errors.ERR_TYPE, detail)
        return self.committed

    def consist_of(self, parts: Iterable[tuple[int, "TypeState"]]) -> None:
        """Work out what the packed bytes mean, from the counts of inputs in their order."""
        merged: list[tuple[int, TypeState]] = []
        for count, part in parts:
            if count == 0 or part.typerep.size == 0:
                continue
            if len(part.parts) == 1 and part.element is not part:
                inner_count, part = part.parts[0]
                count *= inner_count
            self.element_count += count * part.element_count
            self.external_size += count * part.external_size
            if not merged:
                self.signature, self.element = part.signature, part.element
            elif part is merged[-1][1]:
                count += merged.pop()[0]
            else:
                self._mix_in(part)
            merged.append((count, part))
        self.parts = merged

    def _mix_in(self, part: "TypeState") -> None:
        if part.signature != self.signature:
            self.signature = 0
        # Elementary types with one signature reduce alike.
        ours, theirs = self.element, part.element
        alike = self.signature and ours and theirs and ours.scalar and theirs.scalar
        if ours is not theirs and not alike:
            self.element = None


def _bounded(typerep: Typerep, reaches: Sequence[tuple[TypeState, int, int]]) -> TypeState:
    """A type with the bounds of its inputs, each with the lowest and highest place of an item."""
    alignment = max((state.alignment for state, _, _ in reaches), default=1)
    # Bounds that the program set hide all others, and are not rounded up to the alignment.
    set_bounds = [reach for reach in reaches if reach[0].is_resized]
    bounds = set_bounds or reaches
    lb = min((state.lb + lowest for state, lowest, _ in bounds), default=0)
    ub = max((state.lb + state.typerep.extent + highest for state, _, highest in bounds), default=0)
    padding = 0 if set_bounds else (lb - ub) % alignment
    result = TypeState(typereps.spaced(typerep, ub - lb + padding), lb, alignment)
    result.is_resized = bool(set_bounds)
    return result


def _reach(count: int, stride: int) -> tuple[int, int]:
    last = (count - 1) * stride
    return min(last, 0), max(last, 0)


def vector(old: TypeState, count: int, blocklength: int, stride: int) -> TypeState:
    """`count` blocks of `blocklength` items, `stride` bytes apart."""
    if count == 0 or blocklength == 0:
        return TypeState(typereps.EMPTY)
    block = typereps.spaced(typereps.repeated(old.typerep, blocklength), stride)
    inner, outer = _reach(blocklength, old.typerep.extent), _reach(count, stride)
    reach = (old, inner[0] + outer[0], inner[1] + outer[1])
    result = _bounded(typereps.repeated(block, count), [reach])
    result.consist_of([(count * blocklength, old)])
    return result


def _reach_of_blocks(
    old: TypeState, blocklengths: Sequence[int], displacements: Sequence[int]
) -> tuple[TypeState, int, int]:
    extent = old.typerep.extent
    firsts = list(compress(displacements, blocklengths))
    lengths = filter(None, blocklengths)
    lasts = [first + (length - 1) * extent for first, length in zip(firsts, lengths, strict=True)]
    return (old, min(firsts), max(lasts)) if extent >= 0 else (old, min(lasts), max(firsts))


def indexed(old: TypeState, blocklengths: Sequence[int], displacements: Sequence[int]) -> TypeState:
    """Blocks of one type, at displacements in bytes."""
    typerep = typereps.listed([old.typerep] * len(blocklengths), blocklengths, displacements)
    total = sum(blocklengths)
    result = _bounded(
        typerep, [_reach_of_blocks(old, blocklengths, displacements)] if total else []
    )
    result.consist_of([(total, old)])
    return result


def struct(
    olds: Sequence[TypeState], blocklengths: Sequence[int], displacements: Sequence[int]
) -> TypeState:
    """Blocks of several types, at displacements in bytes."""
    typerep = typereps.listed([old.typerep for old in olds], blocklengths, displacements)
    reaches = []
    for old, length, displacement in zip(olds, blocklengths, displacements, strict=True):
        if length:
            lowest, highest = _reach(length, old.typerep.extent)
            reaches.append((old, displacement + lowest, displacement + highest))
    result = _bounded(typerep, reaches)
    result.consist_of(zip(blocklengths, olds, strict=True))
    return result


def resized(old: TypeState, lb: int, extent: int) -> TypeState:
    result = TypeState(typereps.spaced(old.typerep, extent), lb, old.alignment)
    result.is_resized = True
    result.consist_of([(1, old)])
    return result


def duplicate(old: TypeState) -> TypeState:
    result = resized(old, old.lb, old.typerep.extent)
    result.is_resized = old.is_resized
    return result
