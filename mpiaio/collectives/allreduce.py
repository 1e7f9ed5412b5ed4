"""Allreduce. Every rank gets the same bits.

Either one rank computes each item of the result, or all compute it from the same operands in the
same order.
"""

from collections.abc import Sequence

from mpiaio.collectives import allgather, bcast, reduce
from mpiaio.collectives.builder import SOURCE, TARGET, CollectiveCall, ScheduleBuilder
from mpiaio.collectives.selection import KIB
from mpiaio.collectives.trees import doublings, rotated


def doubling(builder: ScheduleBuilder, members: Sequence[int], source: int, target: int) -> None:
    """log p rounds, each of which moves and combines all n bytes.

    In each round, two runs of ranks trade their totals. The ranks of a short last run each serve
    several, which is slow for a large p just above a power of two.
    """
    size, me = len(members), members.index(builder.rank)
    for width in doublings(size):
        start = me & -(2 * width)
        left, right = members[start : start + width], members[start + width : start + 2 * width]
        if not right:
            continue
        at = me % width
        if me & width:
            for member in left[at :: len(right)]:
                builder.send(source, member)
            builder.receive_reduce(left[at], source, target, theirs_first=True)
        else:
            if at < len(right):
                builder.send(source, right[at])
            builder.receive_reduce(right[at % len(right)], source, target, theirs_first=False)
        builder.wait()
        source = target
    builder.copy(source, target)


def tree(builder: ScheduleBuilder, members: Sequence[int], source: int, target: int) -> None:
    """2 log p rounds, but only 2p messages in all."""
    reduce.tree(builder, members, members[0], source, target)
    builder.wait()
    bcast.tree(builder, members, members[0], target)


def star(builder: ScheduleBuilder, members: Sequence[int], source: int, target: int) -> None:
    """2 rounds, through one rank that holds p n bytes. Each rank needs a core only once."""
    reduce.star(builder, members, members[0], source, target)
    builder.wait()
    bcast.star(builder, members, members[0], target)


def ring(builder: ScheduleBuilder, members: Sequence[int], source: int, target: int) -> None:
    """2p rounds between neighbours, and each rank sends 2n bytes. Needs to commute.

    It goes segment by segment, so that a result is still in the cache when it is sent on.
    """
    size, me = len(members), members.index(builder.rank)
    if size == 1:
        builder.copy(source, target)
        return
    circle = rotated(members, builder.rank)
    segments = builder.segments(512 * KIB * size, most=512 // size)
    given, wanted = builder.pieces(source, segments * size), builder.pieces(target, segments * size)
    for start in range(0, segments * size, size):
        pieces, totals = given[start : start + size], wanted[start : start + size]
        builder.send(pieces[me - 1], circle[1])
        for step in range(2, size + 1):
            at = (me - step) % size
            builder.receive_reduce(circle[-1], pieces[at], totals[at], theirs_first=True)
            if at != me:
                builder.send(totals[at], circle[1])
        builder.wait()
        allgather.ring(builder, members, totals)


def pairwise(builder: ScheduleBuilder, members: Sequence[int], source: int, target: int) -> None:
    """As `ring`, for any operation, at the price of a connection between every two ranks."""
    totals = builder.pieces(target, len(members))
    pieces = builder.pieces(source, len(members))
    reduce.scatter_pairwise(builder, members, pieces, totals[members.index(builder.rank)])
    allgather.direct(builder, members, totals)


ALGORITHMS = {
    "doubling": doubling,
    "tree": tree,
    "star": star,
    "ring": ring,
    "pairwise": pairwise,
}


def among(builder: ScheduleBuilder, members: Sequence[int], source: int, target: int) -> None:
    """Reduce a slot onto every member. Only one rank of each node uses the network."""
    nodes = builder.by_node(members)
    if nodes is None:
        ALGORITHMS[builder.choose("allreduce", members)](builder, members, source, target)
        return
    reduce.among(builder, nodes.on_node, nodes.leader, source, target)
    if builder.rank == nodes.leader:
        among(builder, nodes.leaders, target, target)
    bcast.among(builder, nodes.on_node, nodes.leader, target)


def write(builder: ScheduleBuilder, source: int = SOURCE, target: int = TARGET) -> None:
    if builder.remote is None:
        among(builder, builder.local, source, target)
        return
    reduce.to_other_group(builder, builder.remote[0], source)
    if builder.rank == builder.local[0]:
        builder.receive(target, builder.remote[0])
    bcast.among(builder, builder.local, builder.local[0], target)


ALLREDUCE = CollectiveCall("Allreduce", write, sized=True, exact=True, takes_op=True)
