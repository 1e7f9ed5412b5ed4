"""Allreduce. Every rank gets the same bits.

Either one rank computes each item of the result, or all compute it from the same operands in the
same order.
"""

from collections.abc import Sequence

from mpiaio.collectives import allgather, bcast, reduce
from mpiaio.collectives.plan import SOURCE, TARGET, Call, Plan
from mpiaio.collectives.selection import KIB
from mpiaio.collectives.trees import doublings, rotated


def doubling(plan: Plan, members: Sequence[int], source: int, target: int) -> None:
    """log p rounds, each of which moves and combines all n bytes.

    In each round, two runs of ranks trade their totals. The ranks of a short last run each serve
    several, which is slow for a large p just above a power of two.
    """
    size, me = len(members), members.index(plan.rank)
    incoming = plan.scratch(source)
    for width in doublings(size):
        start = me & -(2 * width)
        left, right = members[start : start + width], members[start + width : start + 2 * width]
        if not right:
            continue
        at = me % width
        if me & width:
            for member in left[at :: len(right)]:
                plan.send(source, member)
            plan.receive(incoming, left[at])
            operands = incoming, source
        else:
            if at < len(right):
                plan.send(source, right[at])
            plan.receive(incoming, right[at % len(right)])
            operands = source, incoming
        plan.wait()
        plan.combine(*operands, target)
        source = target
    plan.copy(source, target)


def tree(plan: Plan, members: Sequence[int], source: int, target: int) -> None:
    """2 log p rounds, but only 2p messages in all."""
    reduce.tree(plan, members, members[0], source, target)
    plan.wait()
    bcast.tree(plan, members, members[0], target)


def star(plan: Plan, members: Sequence[int], source: int, target: int) -> None:
    """2 rounds, through one rank that holds p n bytes. Each rank needs a core only once."""
    reduce.star(plan, members, members[0], source, target)
    plan.wait()
    bcast.star(plan, members, members[0], target)


def ring(plan: Plan, members: Sequence[int], source: int, target: int) -> None:
    """2p rounds between neighbours, and each rank sends 2n bytes. Needs to commute.

    It goes segment by segment, so that a result is still in the cache when it is sent on.
    """
    size, me = len(members), members.index(plan.rank)
    if size == 1:
        plan.copy(source, target)
        return
    circle = rotated(members, plan.rank)
    segments = plan.segments(512 * KIB * size, most=512 // size)
    given, wanted = plan.pieces(source, segments * size), plan.pieces(target, segments * size)
    for start in range(0, segments * size, size):
        pieces, totals = given[start : start + size], wanted[start : start + size]
        plan.send(pieces[me - 1], circle[1])
        for step in range(2, size + 1):
            at = (me - step) % size
            plan.absorb(circle[-1], pieces[at], totals[at], theirs_first=True)
            if at != me:
                plan.send(totals[at], circle[1])
        plan.wait()
        allgather.ring(plan, members, totals)


def pairwise(plan: Plan, members: Sequence[int], source: int, target: int) -> None:
    """As `ring`, for any operation, at the price of a connection between every two ranks."""
    totals = plan.pieces(target, len(members))
    pieces = plan.pieces(source, len(members))
    reduce.scatter_pairwise(plan, members, pieces, totals[members.index(plan.rank)])
    allgather.direct(plan, members, totals)


ALGORITHMS = {
    "doubling": doubling,
    "tree": tree,
    "star": star,
    "ring": ring,
    "pairwise": pairwise,
}


def among(plan: Plan, members: Sequence[int], source: int, target: int) -> None:
    """Reduce a slot onto every member. Only one rank of each node uses the network."""
    nodes = plan.by_node(members)
    if nodes is None:
        ALGORITHMS[plan.choose("allreduce", members)](plan, members, source, target)
        return
    reduce.among(plan, nodes.neighbors, nodes.leader, source, target)
    if plan.rank == nodes.leader:
        among(plan, nodes.leaders, target, target)
    bcast.among(plan, nodes.neighbors, nodes.leader, target)


def write(plan: Plan, source: int = SOURCE, target: int = TARGET) -> None:
    if plan.remote is None:
        among(plan, plan.local, source, target)
        return
    reduce.to_other_group(plan, plan.remote[0], source)
    if plan.rank == plan.local[0]:
        plan.receive(target, plan.remote[0])
    bcast.among(plan, plan.local, plan.local[0], target)


ALLREDUCE = Call("Allreduce", write, sized=True, exact=True)
