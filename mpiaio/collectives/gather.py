"""Gather. Slot 0 is a rank's own block, and the root has a slot for each rank's after it."""

from mpiaio.collectives.blocks import Form, form
from mpiaio.collectives.operands import equal_regions, is_in_place, vector_regions
from mpiaio.collectives.plan import Plan
from mpiaio.collectives.schedule import Schedule
from mpiaio.collectives.team import Team
from mpiaio.collectives.trees import binomial, shifted
from mpiaio.datatypes.region import Region, region_of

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


def gather(team: Team, form: Form, sendbuf: object, recvbuf: object, root: int) -> Schedule[None]:
    return rooted(team, form, sendbuf, recvbuf, root, inward=True)


def rooted(
    team: Team, form: Form, own: object, whole: object, root: int, *, inward: bool
) -> Schedule[None]:
    """Parse the arguments of a gather or a scatter, but for those that this rank ignores."""
    is_root, is_served = team.role(root)
    slots: list[Region | None] = [None]
    if is_root:
        slots += form.parse(whole, inward, team.partners)
    if is_served:
        in_place = is_root and is_in_place(own)
        slots[OWN] = slots[BLOCKS + root] if in_place else region_of(own, not inward)
    block = slots[-1]
    nbytes = block.nbytes if block is not None and form.call.sized else 0
    return team.prepare_blocks(form.call, slots, root, nbytes)
