"""Barrier."""

from collections.abc import Sequence

from mpiaio.collectives import bcast
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.trees import doublings, rotated

_TOKEN = 0  # the only slot, which is empty


def dissemination(builder: ScheduleBuilder, members: Sequence[int]) -> None:
    """log p rounds, in each of which every rank sends one message."""
    circle = rotated(members, builder.rank)
    for distance in doublings(len(circle)):
        builder.send(_TOKEN, circle[distance])
        builder.receive(_TOKEN, circle[-distance])
        builder.wait()


def star(builder: ScheduleBuilder, members: Sequence[int]) -> None:
    """2 rounds and 2p messages, all through one rank. Each rank needs a core only once."""
    _fan_in(builder, members)
    bcast.star(builder, members, members[0], _TOKEN)


def _fan_in(builder: ScheduleBuilder, members: Sequence[int]) -> None:
    """The first member waits until all the others have arrived."""
    if builder.rank != members[0]:
        builder.send(_TOKEN, members[0])
        return
    for member in members[1:]:
        builder.receive(_TOKEN, member)
    builder.wait()


ALGORITHMS = {"dissemination": dissemination, "star": star}


def write(builder: ScheduleBuilder) -> None:
    members = builder.everyone
    nodes = builder.by_node(members)
    if nodes is None:
        ALGORITHMS[builder.choose("barrier", members)](builder, members)
        return
    _fan_in(builder, nodes.on_node)
    if builder.rank == nodes.leader:
        ALGORITHMS[builder.choose("barrier", nodes.leaders)](builder, nodes.leaders)
    bcast.among(builder, nodes.on_node, nodes.leader, _TOKEN)


BARRIER = CollectiveCall("Barrier", write)
