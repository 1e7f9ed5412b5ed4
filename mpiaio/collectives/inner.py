"""Collectives for the library's own use, on plain Python values. `MPI.pickle` has no say here.

On an intercommunicator's team, roots and results are as MPI defines them.
"""

import pickle
from collections.abc import Iterable
from typing import Any

from mpiaio.collectives import barrier as barriers
from mpiaio.collectives.objects import ObjectCalls
from mpiaio.collectives.plan import Call
from mpiaio.collectives.team import Team
from mpiaio.datatypes.region import Region, bytes_region
from mpiaio.engine.operation import Operation

LABEL = "a communicator, window or file call (its inner {})"


def _encode(obj: object, snapshot: bool) -> Region:
    return bytes_region(pickle.dumps(obj, 5))


_BARRIER = Call(LABEL.format("barrier"), barriers.write)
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
