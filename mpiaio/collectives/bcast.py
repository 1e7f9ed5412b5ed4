"""Broadcast."""

from collections.abc import Sequence

from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.selection import KIB
from mpiaio.collectives.trees import binomial, rotated


def tree(builder: ScheduleBuilder, members: Sequence[int], root: int, slot: int) -> None:
    """log p rounds, each of which moves all n bytes."""
    parent, children, _ = binomial(members, builder.rank, root)
    if parent is not None:
        builder.receive(slot, parent)
        builder.wait()
    for child, _ in reversed(children):
        builder.send(slot, child)


def star(builder: ScheduleBuilder, members: Sequence[int], root: int, slot: int) -> None:
    """One round, in which the root sends p n bytes. No rank waits for another to get a core."""
    if builder.rank != root:
        builder.receive(slot, root)
        return
    for member in rotated(members, root)[1:]:
        builder.send(slot, member)


def chain(builder: ScheduleBuilder, members: Sequence[int], root: int, slot: int) -> None:
    """p + s rounds for s segments, and no rank sends more than n bytes. Needs the size."""
    line = rotated(members, root)
    me = line.index(builder.rank)
    segments = builder.segments(128 * KIB, most=256)
    for at in range(segments):
        segment = builder.byte_piece(slot, at, segments)
        if me > 0:
            builder.receive(segment, line[me - 1])
        if me + 1 < len(line):
            builder.wait_for_receives()
            builder.send(segment, line[me + 1])


ALGORITHMS = {"tree": tree, "star": star, "chain": chain}


def among(builder: ScheduleBuilder, members: Sequence[int], root: int, slot: int) -> None:
    """Broadcast a slot. It enters each node once."""
    nodes = builder.by_node(members, root)
    if nodes is None:
        builder.wait()
        ALGORITHMS[builder.choose("bcast", members)](builder, members, root, slot)
        return
    if builder.rank == nodes.leader:
        among(builder, nodes.leaders, root, slot)
    among(builder, nodes.on_node, nodes.leader, slot)


def write(builder: ScheduleBuilder) -> None:
    members = builder.local if builder.remote is None else [builder.root, *builder.served]
    among(builder, members, builder.root, 0)


BCAST = CollectiveCall("Bcast", write, sized=True, exact=True)
