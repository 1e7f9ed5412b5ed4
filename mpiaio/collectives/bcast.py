"""Broadcast."""

from collections.abc import Sequence

from mpiaio.collectives.plan import Call, Plan
from mpiaio.collectives.selection import KIB
from mpiaio.collectives.trees import binomial, rotated


def tree(plan: Plan, members: Sequence[int], root: int, slot: int) -> None:
    """log p rounds, each of which moves all n bytes."""
    parent, children, _ = binomial(members, plan.rank, root)
    if parent is not None:
        plan.receive(slot, parent)
        plan.wait()
    for child, _ in reversed(children):
        plan.send(slot, child)


def star(plan: Plan, members: Sequence[int], root: int, slot: int) -> None:
    """One round, in which the root sends p n bytes. No rank waits for another to get a core."""
    if plan.rank != root:
        plan.receive(slot, root)
        return
    for member in rotated(members, root)[1:]:
        plan.send(slot, member)


def chain(plan: Plan, members: Sequence[int], root: int, slot: int) -> None:
    """p + s rounds for s segments, and no rank sends more than n bytes. Needs the size."""
    line = rotated(members, root)
    me = line.index(plan.rank)
    segments = plan.segments(128 * KIB, most=256)
    for at in range(segments):
        segment = plan.byte_piece(slot, at, segments)
        if me > 0:
            plan.receive(segment, line[me - 1])
        if me + 1 < len(line):
            plan.wait_for_receives()
            plan.send(segment, line[me + 1])


ALGORITHMS = {"tree": tree, "star": star, "chain": chain}


def among(plan: Plan, members: Sequence[int], root: int, slot: int) -> None:
    """Broadcast a slot. It enters each node once."""
    nodes = plan.by_node(members, root)
    if nodes is None:
        plan.wait()
        ALGORITHMS[plan.choose("bcast", members)](plan, members, root, slot)
        return
    if plan.rank == nodes.leader:
        among(plan, nodes.leaders, root, slot)
    among(plan, nodes.neighbors, nodes.leader, slot)


def write(plan: Plan) -> None:
    members = plan.local if plan.remote is None else [plan.root, *plan.served]
    among(plan, members, plan.root, 0)


BCAST = Call("Bcast", write, sized=True, exact=True)
