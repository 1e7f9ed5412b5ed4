"""Gather. Slot 0 is a rank's own block, and the root has a slot for each rank's after it."""

from mpiaio._binding import equal_regions, vector_regions
from mpiaio.collectives.blocks import form
from mpiaio.collectives.plan import Plan
from mpiaio.collectives.trees import binomial, shifted

OWN, BLOCKS = 0, 1


def direct(plan: Plan) -> None:
    """One round, in which the root receives p messages."""
    if plan.rank != plan.root:
        plan.send(OWN, plan.root)
        return
    for slot, member in enumerate(plan.served, BLOCKS):
        if member != plan.rank:
            plan.receive(slot, member)
    if plan.remote is None:
        plan.copy(OWN, BLOCKS + plan.rank)


def tree(plan: Plan) -> None:
    """log p rounds, with blocks packed together on their way. Needs blocks of one size."""
    parent, children, span = binomial(plan.local, plan.rank, plan.root)
    packed = plan.scratch(OWN if parent is not None else BLOCKS, len(span))
    for child, part in children:
        plan.receive(plan.piece(packed, shifted(part, span), len(span)), child)
    blocks = plan.pieces(packed, len(span))
    plan.copy(OWN, blocks[plan.rank - span.start])
    plan.wait()
    if parent is not None:
        plan.send(packed, parent)
        return
    for slot, block in enumerate(blocks, BLOCKS):
        plan.copy(block, slot)


ALGORITHMS = {"direct": direct, "tree": tree}


def write(plan: Plan) -> None:
    ALGORITHMS["direct" if plan.remote else plan.choose("gather", plan.local)](plan)


GATHER = form("Gather", write, equal_regions)
GATHERV = form("Gatherv", write, vector_regions)
