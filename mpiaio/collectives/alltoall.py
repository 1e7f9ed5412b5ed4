"""Alltoall. The slots are the p blocks to receive, then the p blocks to send."""

from mpiaio._binding import equal_regions, vector_regions
from mpiaio.collectives.blocks import form
from mpiaio.collectives.plan import Plan
from mpiaio.collectives.trees import doublings, rotated
from mpiaio.datatypes.buffers import w_regions


def direct(plan: Plan) -> None:
    """One round, with all 2p transfers under way at once."""
    size = len(plan.local)
    others = rotated(plan.local, plan.rank)[1:]
    for member in others:  # first, so that they travel while the receives are posted
        plan.send(size + member, member)
    for member in reversed(others):
        plan.receive(member, member)
    plan.copy(size + plan.rank, plan.rank)


def pairwise(plan: Plan) -> None:
    """p - 1 rounds, so that no rank has more than one sender at a time."""
    size = len(plan.local)
    others = rotated(plan.local, plan.rank)[1:]
    for source, destination in zip(reversed(others), others, strict=True):
        plan.receive(source, source)
        plan.send(size + destination, destination)
        plan.wait()
    plan.copy(size + plan.rank, plan.rank)


def bruck(plan: Plan) -> None:
    """log p rounds and connections, each moving half the data. Needs blocks of one size."""
    size = len(plan.local)
    circle = rotated(plan.local, plan.rank)
    # The block in held[d] must travel d ranks. Round k moves it by 2**k, if d has that bit.
    held = [size + member for member in circle]
    for distance in doublings(size):
        moving = [at for at in range(size) if at & distance]
        outgoing, incoming = plan.scratch(0, len(moving)), plan.scratch(0, len(moving))
        plan.receive(incoming, circle[-distance])
        for at, block in zip(moving, plan.pieces(outgoing, len(moving)), strict=True):
            plan.copy(held[at], block)
        plan.send(outgoing, circle[distance])
        for at, block in zip(moving, plan.pieces(incoming, len(moving)), strict=True):
            held[at] = block
        plan.wait()
    for at, block in enumerate(held):
        plan.copy(block, circle[-at])


def swap(plan: Plan) -> None:
    """For IN_PLACE: p rounds, in which pairs of ranks trade blocks through a copy."""
    size = len(plan.local)
    for turn in range(size):
        partner = (turn - plan.rank) % size
        if partner != plan.rank:
            outgoing = plan.scratch(partner)
            plan.copy(partner, outgoing)
            plan.receive(partner, partner)
            plan.send(outgoing, partner)
            plan.wait()
            plan.release(outgoing)


ALGORITHMS = {"direct": direct, "pairwise": pairwise, "bruck": bruck}


def write(plan: Plan) -> None:
    if plan.remote is None:
        ALGORITHMS[plan.choose("alltoall", plan.local)](plan)
        return
    for slot, member in enumerate(plan.remote):
        plan.receive(slot, member)
        plan.send(len(plan.remote) + slot, member)


ALLTOALL = form("Alltoall", write, equal_regions, swap)
ALLTOALLV = form("Alltoallv", write, vector_regions, swap)
ALLTOALLW = form("Alltoallw", write, w_regions, swap)
