"""Scatter. Its slots are those of a gather."""

from mpiaio._binding import equal_regions, vector_regions
from mpiaio.collectives.blocks import form
from mpiaio.collectives.gather import BLOCKS, OWN
from mpiaio.collectives.plan import Plan
from mpiaio.collectives.trees import binomial, shifted


def direct(plan: Plan) -> None:
    """One round, in which the root sends p messages."""
    if plan.rank != plan.root:
        plan.receive(OWN, plan.root)
        return
    for slot, member in enumerate(plan.served, BLOCKS):
        if member != plan.rank:
            plan.send(slot, member)
    if plan.remote is None:
        plan.copy(BLOCKS + plan.rank, OWN)


def tree(plan: Plan) -> None:
    """log p rounds, with blocks packed together on their way. Needs blocks of one size."""
    parent, children, span = binomial(plan.local, plan.rank, plan.root)
    packed = plan.scratch(OWN if parent is not None else BLOCKS, len(span))
    if parent is None:
        for slot, block in enumerate(plan.pieces(packed, len(span)), BLOCKS):
            plan.copy(slot, block)
        own = BLOCKS + plan.rank  # for IN_PLACE, the buffer may be read-only
    else:
        plan.receive(packed, parent)
        plan.wait()
        own = plan.piece(packed, shifted(range(plan.rank, plan.rank + 1), span), len(span))
    for child, part in reversed(children):
        plan.send(plan.piece(packed, shifted(part, span), len(span)), child)
    plan.copy(own, OWN)


ALGORITHMS = {"direct": direct, "tree": tree}


def write(plan: Plan) -> None:
    ALGORITHMS["direct" if plan.remote else plan.choose("scatter", plan.local)](plan)


SCATTER = form("Scatter", write, equal_regions)
SCATTERV = form("Scatterv", write, vector_regions)
