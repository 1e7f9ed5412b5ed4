"""Scatter. Its slots are those of a gather."""

from mpiaio._binding import Layout
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.gather import BLOCKS, OWN
from mpiaio.collectives.trees import binomial, shifted


def direct(builder: ScheduleBuilder) -> None:
    """One round, in which the root sends p messages."""
    if builder.rank != builder.root:
        builder.receive(OWN, builder.root)
        return
    for slot, member in enumerate(builder.served, BLOCKS):
        if member != builder.rank:
            builder.send(slot, member)
    if builder.remote is None:
        builder.copy(BLOCKS + builder.rank, OWN)


def tree(builder: ScheduleBuilder) -> None:
    """log p rounds, with blocks packed together on their way. Needs blocks of one size."""
    parent, children, span = binomial(builder.local, builder.rank, builder.root)
    packed = builder.scratch(OWN if parent is not None else BLOCKS, len(span))
    if parent is None:
        for slot, block in enumerate(builder.pieces(packed, len(span)), BLOCKS):
            builder.copy(slot, block)
        own = BLOCKS + builder.rank  # for IN_PLACE, the buffer may be read-only
    else:
        builder.receive(packed, parent)
        builder.wait()
        own = builder.piece(packed, shifted(range(builder.rank, builder.rank + 1), span), len(span))
    for child, part in reversed(children):
        builder.send(builder.piece(packed, shifted(part, span), len(span)), child)
    builder.copy(own, OWN)


ALGORITHMS = {"direct": direct, "tree": tree}


def write(builder: ScheduleBuilder) -> None:
    ALGORITHMS["direct" if builder.remote else builder.choose("scatter", builder.local)](builder)


SCATTER = CollectiveCall("Scatter", write, layout=Layout.EQUAL)
SCATTERV = CollectiveCall("Scatterv", write, layout=Layout.VECTOR)
