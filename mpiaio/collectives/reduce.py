"""Reduce. The algorithms leave the result in the root's `target`, and never use another's.

All of them keep the operands in rank order. `tree` and `star` also bracket them alike, and as
the `doubling` allreduce does: ((0 1) (2 3)) 4.
"""

from collections.abc import Sequence

from mpiaio.collectives.builder import SOURCE, TARGET, CollectiveCall, ScheduleBuilder
from mpiaio.collectives.trees import binomial, doublings, rotated


def tree(
    builder: ScheduleBuilder, members: Sequence[int], root: int, source: int, target: int
) -> None:
    """log p rounds, each of which moves and combines all n bytes."""
    parent, children, _ = binomial(members, builder.rank, root)
    me = members.index(builder.rank)
    if children and parent is not None:
        target = builder.scratch(source)
    for child, span in children:
        builder.receive_reduce(child, source, target, theirs_first=span.start < me)
        source = target
    if parent is None:
        builder.copy(source, target)
    else:
        builder.send(source, parent)


def star(
    builder: ScheduleBuilder, members: Sequence[int], root: int, source: int, target: int
) -> None:
    """One round. The root holds and combines p n bytes, but no rank has to pass data on."""
    if builder.rank != root:
        builder.send(source, root)
        return
    builder.copy(source, target)
    slots = [target if member == root else builder.scratch(source) for member in members]
    for slot, member in zip(slots, members, strict=True):
        if member != root:
            builder.receive(slot, member)
    builder.wait()
    for width in doublings(len(slots)):
        for at in range(0, len(slots) - width, 2 * width):
            builder.reduce(slots[at], slots[at + width], slots[at])
    builder.copy(slots[0], target)


def pairwise(
    builder: ScheduleBuilder, members: Sequence[int], root: int, source: int, target: int
) -> None:
    """p rounds, in which each rank combines only n bytes in all. Needs the size."""
    me = members.index(builder.rank)
    pieces = builder.pieces(source, len(members))
    if builder.rank != root:
        share = builder.scratch(pieces[me])
        scatter_pairwise(builder, members, pieces, share)
        builder.send(share, root)
        return
    shares = builder.pieces(target, len(members))
    scatter_pairwise(builder, members, pieces, shares[me])
    for share, member in zip(shares, members, strict=True):
        if member != root:
            builder.receive(share, member)


def scatter_pairwise(
    builder: ScheduleBuilder, members: Sequence[int], pieces: Sequence[int], out: int
) -> None:
    """Reduce piece i on member i, which hears from every other member in turn."""
    me = members.index(builder.rank)
    for at in rotated(range(len(members)), me)[1:]:
        builder.send(pieces[at], members[at])
    total = pieces[me]
    for at in (*reversed(range(me)), *range(me + 1, len(members))):
        builder.receive_reduce(members[at], total, out, theirs_first=at < me)
        total = out
    builder.copy(total, out)
    builder.wait()


ALGORITHMS = {"tree": tree, "star": star, "pairwise": pairwise}


def among(
    builder: ScheduleBuilder, members: Sequence[int], root: int, source: int, target: int
) -> None:
    """Reduce a slot. A partial result leaves each node once."""
    nodes = builder.by_node(members, root)
    if nodes is None:
        ALGORITHMS[builder.choose("reduce", members)](builder, members, root, source, target)
        builder.wait()
        return
    leads = builder.rank == nodes.leader
    partial = builder.scratch(source) if leads and builder.rank != root else target
    among(builder, nodes.on_node, nodes.leader, source, partial)
    if leads:
        among(builder, nodes.leaders, root, partial, target)


def to_other_group(builder: ScheduleBuilder, peer: int, source: int) -> None:
    """Reduce over the local group, and start to send the result to a rank of the remote one."""
    first = builder.local[0]
    total = builder.scratch(source) if builder.rank == first else source
    among(builder, builder.local, first, source, total)
    if builder.rank == first:
        builder.send(total, peer)


def write(builder: ScheduleBuilder) -> None:
    if builder.remote is None:
        among(builder, builder.local, builder.root, SOURCE, TARGET)
    elif builder.rank == builder.root:
        builder.receive(TARGET, builder.remote[0])
    else:
        to_other_group(builder, builder.root, SOURCE)


REDUCE = CollectiveCall("Reduce", write, sized=True, exact=True, takes_op=True)
