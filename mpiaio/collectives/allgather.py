"""Allgather. Slot 0 is a rank's own block, and there is a slot for each rank's after it."""

from collections.abc import Sequence

from mpiaio._binding import Layout
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.gather import BLOCKS, OWN
from mpiaio.collectives.trees import doublings, rotated


def direct(builder: ScheduleBuilder, members: Sequence[int], blocks: Sequence[int]) -> None:
    """One round, with a connection between every two ranks."""
    slots = dict(zip(members, blocks, strict=True))
    others = rotated(members, builder.rank)[1:]
    for member in others:  # first, so that they travel while the receives are posted
        builder.send(slots[builder.rank], member)
    for member in reversed(others):
        builder.receive(slots[member], member)


def dissemination(builder: ScheduleBuilder, members: Sequence[int], blocks: Sequence[int]) -> None:
    """log p rounds and connections. Blocks travel one by one, so they may have any sizes."""
    circle = rotated(members, builder.rank)
    slots = rotated(blocks, blocks[members.index(builder.rank)])
    for distance in doublings(len(circle)):
        builder.wait_for_receives()
        for at in range(min(distance, len(circle) - distance)):
            builder.receive(slots[distance + at], circle[distance])
            builder.send(slots[at], circle[-distance])


def ring(builder: ScheduleBuilder, members: Sequence[int], blocks: Sequence[int]) -> None:
    """p - 1 rounds, between neighbours only."""
    circle = rotated(members, builder.rank)
    slots = rotated(blocks, blocks[members.index(builder.rank)])
    for step in range(len(circle) - 1):
        builder.wait_for_receives()
        builder.receive(slots[-step - 1], circle[-1])
        builder.send(slots[-step], circle[1])


ALGORITHMS = {"direct": direct, "dissemination": dissemination, "ring": ring}


def write(builder: ScheduleBuilder) -> None:
    if builder.remote is not None:
        for slot, member in enumerate(builder.remote, BLOCKS):
            builder.receive(slot, member)
            builder.send(OWN, member)
        return
    blocks = [OWN if member == builder.rank else BLOCKS + member for member in builder.local]
    ALGORITHMS[builder.choose("allgather", builder.local)](builder, builder.local, blocks)
    builder.copy(OWN, BLOCKS + builder.rank)


ALLGATHER = CollectiveCall("Allgather", write, layout=Layout.EQUAL)
ALLGATHERV = CollectiveCall("Allgatherv", write, layout=Layout.VECTOR)
