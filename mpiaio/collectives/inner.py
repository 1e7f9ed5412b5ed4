"""Collectives for the library's own use, on plain Python values. `MPI.pickle` has no say here.

On an intercommunicator's team, roots and results are as MPI defines them.
"""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mpiaio._binding import NO_OP, NO_ROOT, Operation, Region, Schedule, bytes_region
from mpiaio.collectives import barrier as barriers
from mpiaio.collectives.objects import ObjectCalls
from mpiaio.collectives.plan import Call, Plan
from mpiaio.collectives.team import Team

LABEL = "a communicator, window or file call (its inner {})"


def _encode(obj: object, snapshot: bool) -> Region:
    return bytes_region(pickle.dumps(obj, 5))


_BARRIER = Call(LABEL.format("barrier"), barriers.write)
_EXCHANGE = Call(LABEL.format("Exchange"), lambda plan: None)
_EXCHANGE_OBJECTS = Call(LABEL.format("exchange"), lambda plan: None, objects=True)
_calls = ObjectCalls(_encode, pickle.loads, LABEL)


def barrier(team: Team) -> Operation[None]:
    return barriers.barrier(team, _BARRIER).start()


def bcast(team: Team, obj: object, root: int) -> Operation[Any]:
    return _calls.bcast(team, obj, root, True)


def gather(team: Team, obj: object, root: int) -> Operation[Any]:
    return _calls.gather(team, obj, root, True)


def scatter(team: Team, objs: Iterable[object] | None, root: int) -> Operation[Any]:
    return _calls.scatter(team, objs, root, True)


def allgather(team: Team, obj: object) -> Operation[list[Any]]:
    return _calls.allgather(team, obj, True)


def alltoall(team: Team, objs: Iterable[object]) -> Operation[list[Any]]:
    return _calls.alltoall(team, objs, True)


def exchange(
    team: Team, outgoing: Mapping[int, Region], incoming: Mapping[int, Region]
) -> Operation[None]:
    """A sparse all-to-all of buffers, by rank. Both ends of each message must list it."""
    slots = [*incoming.values(), *outgoing.values()]
    return _exchange(team, _EXCHANGE, list(incoming), list(outgoing), slots).start()


def exchange_objects(
    team: Team, outgoing: Mapping[int, object], sources: Sequence[int]
) -> Operation[list[Any]]:
    """Like `exchange`. Gives an object from each source."""
    slots = [*[None] * len(sources), *(_encode(obj, True) for obj in outgoing.values())]
    schedule = _exchange(team, _EXCHANGE_OBJECTS, sources, list(outgoing), slots)
    schedule.decode = lambda pickles: [pickle.loads(each) for each in pickles[: len(sources)]]
    return schedule.start()


def _exchange(
    team: Team,
    call: Call,
    sources: Sequence[int],
    destinations: Sequence[int],
    slots: Sequence[Region | None],
) -> Schedule[Any]:
    # The partners change from call to call, so the team does not keep this plan.
    plan = Plan(team.plans, call, NO_ROOT, 0, NO_OP)
    for slot, source in enumerate(sources):
        plan.receive(slot, source)
    for slot, destination in enumerate(destinations, len(sources)):
        plan.send(slot, destination)
    return Schedule(team, plan.finish(), slots)
