"""Building `Typerep`s. Each function merges what it can, so that the copy loops stay long."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, compress
from typing import Any, Final

from mpiaio._binding import Typerep


def run(size: int, start: int = 0) -> Typerep:
    return Typerep(size, size, start, start, start + size)


_BYTE: Final = run(1)
EMPTY: Final[Typerep] = run(0)


def is_contiguous(typerep: Typerep) -> bool:
    """Whether any number of items is just its packed bytes."""
    return typerep.is_run and typerep.size == typerep.extent and typerep.start == 0


def spaced(typerep: Typerep, extent: int, shift: int = 0) -> Typerep:
    """The same item, moved by `shift`, with another distance to the next."""
    return Typerep(
        typerep.size,
        extent,
        typerep.start + shift,
        typerep.low + shift,
        typerep.high + shift,
        typerep.children,
        typerep.displacements,
        typerep.ends,
    )


def repeated(typerep: Typerep, count: int) -> Typerep:
    """An item that is `count` items of the typerep."""
    size, extent = count * typerep.size, count * typerep.extent
    if size == 0:
        return EMPTY
    if count == 1:
        return typerep
    if typerep.is_run and typerep.size == typerep.extent:
        return run(size, typerep.start)
    low, high = typerep.span(count)
    if typerep.children and not typerep.ends:
        (child,) = typerep.children
        # If the next item begins where the child's stride leads, all are one longer repetition.
        if typerep.extent == typerep.size // child.size * child.extent:
            return Typerep(size, extent, typerep.start, low, high, (child,))
    return Typerep(size, extent, 0, low, high, (typerep,))


def listed(
    children: Sequence[Typerep], counts: Sequence[int], displacements: Sequence[int]
) -> Typerep:
    """An item that has, for each entry, `count` items of its child at its displacement."""
    sizes = [count * child.size for count, child in zip(counts, children, strict=True)]
    if not all(sizes):
        children, counts = list(compress(children, sizes)), list(compress(counts, sizes))
        displacements, sizes = list(compress(displacements, sizes)), list(filter(None, sizes))
    if not sizes:
        return EMPTY
    if len(sizes) == 1:
        only = repeated(children[0], counts[0])
        return spaced(only, only.extent, displacements[0])

    kinds = set(children)
    ends = array("q", accumulate(sizes))
    if all(map(is_contiguous, kinds)):
        kinds, first = {_BYTE}, displacements[0]
        if all(start - first == end for start, end in zip(displacements[1:], ends, strict=False)):
            return run(ends[-1], first)
        low, high = min(displacements), max(map(int.__add__, displacements, sizes))
    else:
        spans = list(map(Typerep.span, children, counts))
        low = min(at + span[0] for at, span in zip(displacements, spans, strict=True))
        high = max(at + span[1] for at, span in zip(displacements, spans, strict=True))
    shapes = tuple(kinds if len(kinds) == 1 else children)
    starts = array("q", displacements).tobytes()
    return Typerep(ends[-1], high - low, 0, low, high, shapes, starts, ends.tobytes())


def strided(itemsize: int, shape: Sequence[int], strides: Sequence[int]) -> Typerep:
    """An item that is all of an array's elements, in C order."""
    typerep = run(itemsize)
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        typerep = repeated(spaced(typerep, stride), length)
    return typerep


def ascends(typerep: Typerep, count: int = 2) -> bool:
    """Whether each packed byte of `count` items lies above the one before."""
    if typerep.size == 0:
        return True
    if count > 1 and typerep.extent < typerep.high - typerep.low:
        return False
    if not typerep.ends:
        return all(ascends(child, typerep.size // child.size) for child in typerep.children)
    displacements, ends = array("q", typerep.displacements), array("q", typerep.ends)
    children = typerep.children * (len(ends) // len(typerep.children))
    counts = [
        (end - before) // child.size
        for before, end, child in zip([0, *ends], ends, children, strict=False)
    ]
    reached = typerep.low - typerep.start
    for child, items, displacement in zip(children, counts, displacements, strict=True):
        low, high = child.span(items)
        if displacement + low < reached:
            return False
        reached = displacement + high
    distinct = {(child, min(items, 2)) for child, items in zip(children, counts, strict=True)}
    return all(ascends(child, items) for child, items in distinct)


def export_typerep(typerep: Typerep) -> list[Any]:
    """Plain data for `import_typerep`: the nodes, children first, and shared ones once."""
    nodes: list[Any] = []
    positions: dict[Typerep, int] = {}

    def position_of(node: Typerep) -> int:
        if node not in positions:
            children = [position_of(child) for child in node.children]
            positions[node] = len(nodes)
            bounds = [node.size, node.extent, node.start, node.low, node.high]
            nodes.append([bounds, children, node.displacements, node.ends])
        return positions[node]

    position_of(typerep)
    return nodes


def import_typerep(nodes: Sequence[Any]) -> Typerep:
    built: list[Typerep] = []
    for (size, extent, start, low, high), positions, displacements, ends in nodes:
        children = tuple(built[position] for position in positions)
        built.append(Typerep(size, extent, start, low, high, children, displacements, ends))
    return built[-1]
