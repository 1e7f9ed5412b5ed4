"""Collectives for the library's own use, on plain Python values. `MPI.pickle` has no say here.

On an intercommunicator's context, roots and results are as MPI defines them.
"""

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from struct import Struct
from typing import Any, TypeVar

from mpiaio import errors
from mpiaio._binding import (
    NO_OP,
    NO_ROOT,
    Block,
    BufferDescriptor,
    Operation,
    PreparedCall,
    bytes_desc,
)
from mpiaio._binding import barrier as prepare_barrier
from mpiaio.collectives import allgather as allgathers
from mpiaio.collectives import barrier as barriers
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.objects import object_calls

T = TypeVar("T")
Rows = list[tuple[int, ...]]

# The name of an inner collective in errors and reports, which cannot tell whose step it is.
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


def allgather(coll: CollectiveContext, obj: object) -> Operation[list[Any]]:
    return _calls.allgather(coll, obj, True).start()


def alltoall(coll: CollectiveContext, objs: Iterable[object]) -> Operation[list[Any]]:
    return _calls.alltoall(coll, objs, True).start()


def _write_table(builder: ScheduleBuilder) -> None:
    members = builder.everyone
    write = allgathers.ALGORITHMS[builder.choose("allgather", members)]
    write(builder, members, builder.pieces(0, len(members)))


class IntegerAllgather:
    """A collective call in which each rank, of both groups, learns a row of integers of each.

    Args:
        name: The call's, for error messages.
        layout: The row's format, as for `struct`.
    """

    def __init__(self, name: str, layout: str) -> None:
        self._call = CollectiveCall(name, _write_table)
        self._row = Struct(layout)

    def prepare(
        self, coll: CollectiveContext, row: Sequence[int], finish: Callable[[Rows], T]
    ) -> PreparedCall[T]:
        """`finish` is as for `finish_with`. It gets the rows in the order of `everyone`."""
        layout, membership = self._row, coll.membership
        table = Block(layout.size * len(membership.everyone))
        layout.pack_into(table, layout.size * membership.place, *row)
        schedule = coll.schedules.get(self._call, NO_ROOT, 0, NO_OP)
        run: PreparedCall[T] = PreparedCall(coll, schedule, (table,))
        finish_with(run, lambda _: finish(list(layout.iter_unpack(table))))
        return run


def finish_with(
    operation: Operation[Any] | PreparedCall[Any], finish: Callable[[Any], object]
) -> None:
    """Have the first reader of an operation turn its result into another, such as a communicator.

    No other thread may know the operation yet. Threads that read it at the same time may each run
    `finish`. All get the result that was stored first, and the others are dropped.
    """
    read, was_interrupted = operation.decode, False

    def decode(value: object) -> object:
        nonlocal was_interrupted
        # An interrupted `finish` may have made a context and dropped it. The engine has then
        # discarded that context's messages, so a second try could not give a working result.
        if was_interrupted:
            raise errors.MPIError(errors.ERR_OTHER, "the call was interrupted as it finished")
        try:
            return finish(value if read is None else read(value))
        except BaseException:
            was_interrupted = True
            raise

    operation.decode = decode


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
