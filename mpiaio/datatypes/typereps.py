"""The typereps of plain bytes and of arrays, and questions about typereps that are rarely asked."""

from array import array
from collections.abc import Sequence
from typing import Any, Final

from mpiaio._binding import Typerep, repeated_typerep


def run(size: int, start: int = 0) -> Typerep:
    return Typerep(size, size, start, start, start + size)


EMPTY: Final[Typerep] = run(0)


def is_contiguous(typerep: Typerep) -> bool:
    """Whether any number of items is just its packed bytes."""
    return typerep.is_run and typerep.size == typerep.extent and typerep.start == 0


def strided(itemsize: int, shape: Sequence[int], strides: Sequence[int]) -> Typerep:
    """An item that is all of an array's elements, in C order."""
    typerep = run(itemsize)
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        typerep = repeated_typerep(typerep, length, stride)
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
