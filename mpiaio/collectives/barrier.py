"""Barrier."""

from collections.abc import Sequence

from mpiaio._binding import NO_ROOT, Block, Schedule
from mpiaio.collectives import bcast
from mpiaio.collectives.plan import Call, Plan
from mpiaio.collectives.team import Team
from mpiaio.collectives.trees import doublings, rotated

_TOKEN = 0
EMPTY = Block(0)


def dissemination(plan: Plan, members: Sequence[int]) -> None:
    """log p rounds, in each of which every rank sends one message."""
    circle = rotated(members, plan.rank)
    for distance in doublings(len(circle)):
        plan.send(_TOKEN, circle[distance])
        plan.receive(_TOKEN, circle[-distance])
        plan.wait()


def star(plan: Plan, members: Sequence[int]) -> None:
    """2 rounds and 2p messages, all through one rank. Each rank needs a core only once."""
    _report(plan, members)
    bcast.star(plan, members, members[0], _TOKEN)


def _report(plan: Plan, members: Sequence[int]) -> None:
    if plan.rank != members[0]:
        plan.send(_TOKEN, members[0])
        return
    for member in members[1:]:
        plan.receive(_TOKEN, member)
    plan.wait()


ALGORITHMS = {"dissemination": dissemination, "star": star}


def write(plan: Plan) -> None:
    members: Sequence[int] = range(len(plan.local) + len(plan.remote or ()))
    nodes = plan.by_node(members)
    if nodes is None:
        ALGORITHMS[plan.choose("barrier", members)](plan, members)
        return
    _report(plan, nodes.neighbors)
    if plan.rank == nodes.leader:
        ALGORITHMS[plan.choose("barrier", nodes.leaders)](plan, nodes.leaders)
    bcast.among(plan, nodes.neighbors, nodes.leader, _TOKEN)


BARRIER = Call("Barrier", write)


def barrier(team: Team, call: Call = BARRIER) -> Schedule[None]:
    return team.prepare(call, (EMPTY,), NO_ROOT)
