"""Reduce. The algorithms leave the result in the root's `target`, and never use another's.

All of them keep the operands in rank order. `tree` and `star` also bracket them alike, and as
the `doubling` allreduce does: ((0 1) (2 3)) 4.
"""

from collections.abc import Sequence

from mpiaio.collectives.plan import SOURCE, TARGET, Call, Plan
from mpiaio.collectives.trees import binomial, doublings, rotated


def tree(plan: Plan, members: Sequence[int], root: int, source: int, target: int) -> None:
    """log p rounds, each of which moves and combines all n bytes."""
    parent, children, _ = binomial(members, plan.rank, root)
    me = members.index(plan.rank)
    if children and parent is not None:
        target = plan.scratch(source)
    for child, span in children:
        plan.absorb(child, source, target, theirs_first=span.start < me)
        source = target
    if parent is None:
        plan.copy(source, target)
    else:
        plan.send(source, parent)


def star(plan: Plan, members: Sequence[int], root: int, source: int, target: int) -> None:
    """One round. The root holds and combines p n bytes, but no rank has to pass data on."""
    if plan.rank != root:
        plan.send(source, root)
        return
    plan.copy(source, target)
    slots = [target if member == root else plan.scratch(source) for member in members]
    for slot, member in zip(slots, members, strict=True):
        if member != root:
            plan.receive(slot, member)
    plan.wait()
    for width in doublings(len(slots)):
        for at in range(0, len(slots) - width, 2 * width):
            plan.combine(slots[at], slots[at + width], slots[at])
    plan.copy(slots[0], target)


def pairwise(plan: Plan, members: Sequence[int], root: int, source: int, target: int) -> None:
    """p rounds, in which each rank combines only n bytes in all. Needs the size."""
    me = members.index(plan.rank)
    pieces = plan.pieces(source, len(members))
    if plan.rank != root:
        share = plan.scratch(pieces[me])
        scatter_pairwise(plan, members, pieces, share)
        plan.send(share, root)
        return
    shares = plan.pieces(target, len(members))
    scatter_pairwise(plan, members, pieces, shares[me])
    for share, member in zip(shares, members, strict=True):
        if member != root:
            plan.receive(share, member)


def scatter_pairwise(plan: Plan, members: Sequence[int], pieces: Sequence[int], out: int) -> None:
    """Reduce piece i on member i, which hears from every other member in turn."""
    me = members.index(plan.rank)
    for at in rotated(range(len(members)), me)[1:]:
        plan.send(pieces[at], members[at])
    total = pieces[me]
    for at in (*reversed(range(me)), *range(me + 1, len(members))):
        plan.absorb(members[at], total, out, theirs_first=at < me)
        total = out
    plan.copy(total, out)
    plan.wait()


ALGORITHMS = {"tree": tree, "star": star, "pairwise": pairwise}


def among(plan: Plan, members: Sequence[int], root: int, source: int, target: int) -> None:
    """Reduce a slot. A partial result leaves each node once."""
    nodes = plan.by_node(members, root)
    if nodes is None:
        ALGORITHMS[plan.choose("reduce", members)](plan, members, root, source, target)
        plan.wait()
        return
    leads = plan.rank == nodes.leader
    partial = plan.scratch(source) if leads and plan.rank != root else target
    among(plan, nodes.neighbors, nodes.leader, source, partial)
    if leads:
        among(plan, nodes.leaders, root, partial, target)


def to_other_group(plan: Plan, peer: int, source: int) -> None:
    """Reduce over the local group, and start to send the result to a rank of the remote one."""
    first = plan.local[0]
    total = plan.scratch(source) if plan.rank == first else source
    among(plan, plan.local, first, source, total)
    if plan.rank == first:
        plan.send(total, peer)


def write(plan: Plan) -> None:
    if plan.remote is None:
        among(plan, plan.local, plan.root, SOURCE, TARGET)
    elif plan.rank == plan.root:
        plan.receive(TARGET, plan.remote[0])
    else:
        to_other_group(plan, plan.root, SOURCE)


REDUCE = Call("Reduce", write, sized=True, exact=True)
