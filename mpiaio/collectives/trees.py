"""The shapes that several algorithms share."""

from collections.abc import Sequence
from typing import NamedTuple


class Tree(NamedTuple):
    """One member's place in a tree. Spans count positions among the members."""

    parent: int | None
    children: list[tuple[int, range]]  # each with the span of its subtree, smallest first
    span: range


def binomial(members: Sequence[int], rank: int, root: int) -> Tree:
    """A tree of depth log p in which each subtree is a run of consecutive members.

    The runs are the same whoever the root is, so a reduction brackets its operands alike for
    every root, and rounds alike.
    """
    size, me, top = len(members), members.index(rank), members.index(root)
    span = range(me, me + 1)
    children: list[tuple[int, range]] = []
    for width in doublings(size):
        start = span.start ^ width
        other = range(start, min(start + width, size))
        if not other:
            continue
        if top in other:
            return Tree(root, children, span)
        if start < me and me != top:
            return Tree(members[start], children, span)
        children.append((members[start], other))
        span = range(min(span.start, start), max(span.stop, other.stop))
    return Tree(None, children, span)


def doublings(size: int) -> list[int]:
    """1, 2, 4 and so on, below `size`."""
    return [1 << level for level in range((size - 1).bit_length())]


def rotated(members: Sequence[int], first: int) -> list[int]:
    """The members in a circle that begins at `first`."""
    at = members.index(first)
    return [*members[at:], *members[:at]]


def shifted(part: range, whole: range) -> range:
    """A part of a span, counted from that span's start."""
    return range(part.start - whole.start, part.stop - whole.start)
