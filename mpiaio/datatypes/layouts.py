"""Building layouts. Each function merges what it can, so that the copy loops stay long."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, compress
from typing import Any, Final

from mpiaio._binding import Layout


def run(size: int, start: int = 0) -> Layout:
    return Layout(size, size, start, start, start + size)


_BYTE: Final = run(1)
EMPTY: Final[Layout] = run(0)


def is_contiguous(layout: Layout) -> bool:
    """Whether any number of items is just its packed bytes."""
    return layout.is_run and layout.size == layout.extent and layout.start == 0


def spaced(layout: Layout, extent: int, shift: int = 0) -> Layout:
    """The same item, moved by `shift`, with another distance to the next."""
    return Layout(
        layout.size,
        extent,
        layout.start + shift,
        layout.low + shift,
        layout.high + shift,
        layout.children,
        layout.displacements,
        layout.ends,
    )


def repeated(layout: Layout, count: int) -> Layout:
    """An item that is `count` items of the layout."""
    size, extent = count * layout.size, count * layout.extent
    if size == 0:
        return EMPTY
    if count == 1:
        return layout
    if layout.is_run and layout.size == layout.extent:
        return run(size, layout.start)
    low, high = layout.span(count)
    if layout.children and not layout.ends:
        (child,) = layout.children
        # If the next item begins where the child's stride leads, all are one longer repetition.
        if layout.extent == layout.size // child.size * child.extent:
            return Layout(size, extent, layout.start, low, high, (child,))
    return Layout(size, extent, 0, low, high, (layout,))


def listed(
    children: Sequence[Layout], counts: Sequence[int], displacements: Sequence[int]
) -> Layout:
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
        spans = list(map(Layout.span, children, counts))
        low = min(at + span[0] for at, span in zip(displacements, spans, strict=True))
        high = max(at + span[1] for at, span in zip(displacements, spans, strict=True))
    shapes = tuple(kinds if len(kinds) == 1 else children)
    starts = array("q", displacements).tobytes()
    return Layout(ends[-1], high - low, 0, low, high, shapes, starts, ends.tobytes())


def strided(itemsize: int, shape: Sequence[int], strides: Sequence[int]) -> Layout:
    """An item that is all of an array's elements, in C order."""
    layout = run(itemsize)
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        layout = repeated(spaced(layout, stride), length)
    return layout


def ascends(layout: Layout, count: int = 2) -> bool:
    """Whether each packed byte of `count` items lies above the one before."""
    if layout.size == 0:
        return True
    if count > 1 and layout.extent < layout.high - layout.low:
        return False
    if not layout.ends:
        return all(ascends(child, layout.size // child.size) for child in layout.children)
    displacements, ends = array("q", layout.displacements), array("q", layout.ends)
    children = layout.children * (len(ends) // len(layout.children))
    counts = [
        (end - before) // child.size
        for before, end, child in zip([0, *ends], ends, children, strict=False)
    ]
    reached = layout.low - layout.start
    for child, items, displacement in zip(children, counts, displacements, strict=True):
        low, high = child.span(items)
        if displacement + low < reached:
            return False
        reached = displacement + high
    distinct = {(child, min(items, 2)) for child, items in zip(children, counts, strict=True)}
    return all(ascends(child, items) for child, items in distinct)


def export_layout(layout: Layout) -> list[Any]:
    """Plain data for `import_layout`: the nodes, children first, and shared ones once."""
    nodes: list[Any] = []
    positions: dict[Layout, int] = {}

    def position_of(node: Layout) -> int:
        if node not in positions:
            children = [position_of(child) for child in node.children]
            positions[node] = len(nodes)
            bounds = [node.size, node.extent, node.start, node.low, node.high]
            nodes.append([bounds, children, node.displacements, node.ends])
        return positions[node]

    position_of(layout)
    return nodes


def import_layout(nodes: Sequence[Any]) -> Layout:
    built: list[Layout] = []
    for (size, extent, start, low, high), positions, displacements, ends in nodes:
        children = tuple(built[position] for position in positions)
        built.append(Layout(size, extent, start, low, high, children, displacements, ends))
    return built[-1]
