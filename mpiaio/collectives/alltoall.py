"""Alltoall. The slots are the p blocks to receive, then the p blocks to send."""

from mpiaio._binding import Layout
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.trees import doublings, rotated


def direct(builder: ScheduleBuilder) -> None:
    """One round, with all 2p transfers under way at once."""
    size = len(builder.local)
    others = rotated(builder.local, builder.rank)[1:]
    for member in others:  # first, so that they travel while the receives are posted
        builder.send(size + member, member)
    for member in reversed(others):
        builder.receive(member, member)
    builder.copy(size + builder.rank, builder.rank)


def pairwise(builder: ScheduleBuilder) -> None:
    """p - 1 rounds, so that no rank has more than one sender at a time."""
    size = len(builder.local)
    others = rotated(builder.local, builder.rank)[1:]
    for source, destination in zip(reversed(others), others, strict=True):
        builder.receive(source, source)
        builder.send(size + destination, destination)
        builder.wait()
    builder.copy(size + builder.rank, builder.rank)


def bruck(builder: ScheduleBuilder) -> None:
    """log p rounds and connections, each moving half the data. Needs blocks of one size."""
    size = len(builder.local)
    circle = rotated(builder.local, builder.rank)
    # The block in held[d] must travel d ranks. Round k moves it by 2**k, if d has that bit.
    held = [size + member for member in circle]
    for distance in doublings(size):
        moving = [at for at in range(size) if at & distance]
        outgoing, incoming = builder.scratch(0, len(moving)), builder.scratch(0, len(moving))
        builder.receive(incoming, circle[-distance])
        for at, block in zip(moving, builder.pieces(outgoing, len(moving)), strict=True):
            builder.copy(held[at], block)
        builder.send(outgoing, circle[distance])
        for at, block in zip(moving, builder.pieces(incoming, len(moving)), strict=True):
            held[at] = block
        builder.wait()
    for at, block in enumerate(held):
        builder.copy(block, circle[-at])


def swap(builder: ScheduleBuilder) -> None:
    """For IN_PLACE: p rounds, in which pairs of ranks trade blocks through a copy."""
    size = len(builder.local)
    for turn in range(size):
        partner = (turn - builder.rank) % size
        if partner != builder.rank:
            outgoing = builder.scratch(partner)
            builder.copy(partner, outgoing)
            builder.receive(partner, partner)
            builder.send(outgoing, partner)
            builder.wait()
            builder.release(outgoing)


ALGORITHMS = {"direct": direct, "pairwise": pairwise, "bruck": bruck}


def write(builder: ScheduleBuilder) -> None:
    if builder.remote is None:
        ALGORITHMS[builder.choose("alltoall", builder.local)](builder)
        return
    for slot, member in enumerate(builder.remote):
        builder.receive(slot, member)
        builder.send(len(builder.remote) + slot, member)


ALLTOALL = CollectiveCall("Alltoall", write, layout=Layout.EQUAL, in_place=swap)
ALLTOALLV = CollectiveCall("Alltoallv", write, layout=Layout.VECTOR, in_place=swap)
ALLTOALLW = CollectiveCall("Alltoallw", write, layout=Layout.TYPED, in_place=swap)
