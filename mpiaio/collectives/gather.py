"""Gather. Slot 0 is a rank's own block, and the root has a slot for each rank's after it."""

from mpiaio._binding import Layout
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.trees import binomial, shifted

OWN, BLOCKS = 0, 1


def direct(builder: ScheduleBuilder) -> None:
    """One round, in which the root receives p messages."""
    if builder.rank != builder.root:
        builder.send(OWN, builder.root)
        return
    for slot, member in enumerate(builder.served, BLOCKS):
        if member != builder.rank:
            builder.receive(slot, member)
    if builder.remote is None:
        builder.copy(OWN, BLOCKS + builder.rank)


def tree(builder: ScheduleBuilder) -> None:
    """log p rounds, with blocks packed together on their way. Needs blocks of one size."""
    parent, children, span = binomial(builder.local, builder.rank, builder.root)
    packed = builder.scratch(OWN if parent is not None else BLOCKS, len(span))
    for child, part in children:
        builder.receive(builder.piece(packed, shifted(part, span), len(span)), child)
    blocks = builder.pieces(packed, len(span))
    builder.copy(OWN, blocks[builder.rank - span.start])
    builder.wait()
    if parent is not None:
        builder.send(packed, parent)
        return
    for slot, block in enumerate(blocks, BLOCKS):
        builder.copy(block, slot)


ALGORITHMS = {"direct": direct, "tree": tree}


def write(builder: ScheduleBuilder) -> None:
    ALGORITHMS["direct" if builder.remote else builder.choose("gather", builder.local)](builder)


GATHER = CollectiveCall("Gather", write, layout=Layout.EQUAL)
GATHERV = CollectiveCall("Gatherv", write, layout=Layout.VECTOR)
