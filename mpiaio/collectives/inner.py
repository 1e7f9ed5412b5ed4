"""Collectives for the library's own use, on plain Python values. `MPI.pickle` has no say here.

On an intercommunicator's context, roots and results are as MPI defines them.
"""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mpiaio._binding import NO_OP, NO_ROOT, BufferDescriptor, Operation, PreparedCall, bytes_desc
from mpiaio._binding import barrier as prepare_barrier
from mpiaio.collectives import barrier as barriers
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.objects import object_calls

LABEL = "a communicator, window or file call (its inner {})"


def _encode(obj: object, snapshot: bool) -> BufferDescriptor:
    return bytes_desc(pickle.dumps(obj, 5))


_BARRIER = CollectiveCall(LABEL.format("barrier"), barriers.write)
_EXCHANGE = CollectiveCall(LABEL.format("Exchange"), lambda builder: None)
_EXCHANGE_OBJECTS = CollectiveCall(LABEL.format("exchange"), lambda builder: None, objects=True)
_calls = object_calls(_encode, pickle.loads, LABEL)


def barrier(coll: CollectiveContext) -> Operation[None]:
    return prepare_barrier(coll, _BARRIER).start()


def bcast(coll: CollectiveContext, obj: object, root: int) -> Operation[Any]:
    return _calls.bcast(coll, obj, root, True).start()


def gather(coll: CollectiveContext, obj: object, root: int) -> Operation[Any]:
    return _calls.gather(coll, obj, root, True).start()


def scatter(coll: CollectiveContext, objs: Iterable[object] | None, root: int) -> Operation[Any]:
    return _calls.scatter(coll, objs, root, True).start()


def allgather(coll: CollectiveContext, obj: object) -> Operation[list[Any]]:
    return _calls.allgather(coll, obj, True).start()


def alltoall(coll: CollectiveContext, objs: Iterable[object]) -> Operation[list[Any]]:
    return _calls.alltoall(coll, objs, True).start()


def exchange(
    coll: CollectiveContext,
    outgoing: Mapping[int, BufferDescriptor],
    incoming: Mapping[int, BufferDescriptor],
) -> Operation[None]:
    """A sparse all-to-all of buffers, by rank. Both ends of each message must list it."""
    slots = [*incoming.values(), *outgoing.values()]
    return _exchange(coll, _EXCHANGE, list(incoming), list(outgoing), slots).start()


def exchange_objects(
    coll: CollectiveContext, outgoing: Mapping[int, object], sources: Sequence[int]
) -> Operation[list[Any]]:
    """Like `exchange`. Gives an object from each source."""
    slots = [*[None] * len(sources), *(_encode(obj, True) for obj in outgoing.values())]
    run = _exchange(coll, _EXCHANGE_OBJECTS, sources, list(outgoing), slots)
    run.decode = lambda pickles: [pickle.loads(each) for each in pickles[: len(sources)]]
    return run.start()


def _exchange(
    coll: CollectiveContext,
    call: CollectiveCall,
    sources: Sequence[int],
    destinations: Sequence[int],
    slots: Sequence[BufferDescriptor | None],
) -> PreparedCall[Any]:
    # The partners change from call to call, so the context does not keep this schedule.
    builder = ScheduleBuilder(coll.schedules, call, NO_ROOT, 0, NO_OP)
    for slot, source in enumerate(sources):
        builder.receive(slot, source)
    for slot, destination in enumerate(destinations, len(sources)):
        builder.send(slot, destination)
    return PreparedCall(coll, builder.finish(), slots)
