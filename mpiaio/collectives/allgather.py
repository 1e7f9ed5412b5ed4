"""Allgather. Slot 0 is a rank's own block, and there is a slot for each rank's after it."""

from collections.abc import Sequence

from mpiaio._binding import equal_regions, vector_regions
from mpiaio.collectives.blocks import form
from mpiaio.collectives.gather import BLOCKS, OWN
from mpiaio.collectives.plan import Plan
from mpiaio.collectives.trees import doublings, rotated


def direct(plan: Plan, members: Sequence[int], blocks: Sequence[int]) -> None:
    """One round, with a connection between every two ranks."""
    slots = dict(zip(members, blocks, strict=True))
    others = rotated(members, plan.rank)[1:]
    for member in others:  # first, so that they travel while the receives are posted
        plan.send(slots[plan.rank], member)
    for member in reversed(others):
        plan.receive(slots[member], member)


def dissemination(plan: Plan, members: Sequence[int], blocks: Sequence[int]) -> None:
    """log p rounds and connections. Blocks travel one by one, so they may have any sizes."""
    circle = rotated(members, plan.rank)
    slots = rotated(blocks, blocks[members.index(plan.rank)])
    for distance in doublings(len(circle)):
        plan.wait_for_receives()
        for at in range(min(distance, len(circle) - distance)):
            plan.receive(slots[distance + at], circle[distance])
            plan.send(slots[at], circle[-distance])


def ring(plan: Plan, members: Sequence[int], blocks: Sequence[int]) -> None:
    """p - 1 rounds, between neighbours only."""
    circle = rotated(members, plan.rank)
    slots = rotated(blocks, blocks[members.index(plan.rank)])
    for step in range(len(circle) - 1):
        plan.wait_for_receives()
        plan.receive(slots[-step - 1], circle[-1])
        plan.send(slots[-step], circle[1])


ALGORITHMS = {"direct": direct, "dissemination": dissemination, "ring": ring}


def write(plan: Plan) -> None:
    if plan.remote is not None:
        for slot, member in enumerate(plan.remote, BLOCKS):
            plan.receive(slot, member)
            plan.send(OWN, member)
        return
    blocks = [OWN if member == plan.rank else BLOCKS + member for member in plan.local]
    ALGORITHMS[plan.choose("allgather", plan.local)](plan, plan.local, blocks)
    plan.copy(OWN, BLOCKS + plan.rank)


ALLGATHER = form("Allgather", write, equal_regions)
ALLGATHERV = form("Allgatherv", write, vector_regions)
