"""Reduce_scatter and Reduce_scatter_block. After the source and the target come its p blocks."""

from collections.abc import Sequence
from functools import partial

from mpiaio._binding import (
    BufferDescriptor,
    Operation,
    PreparedCall,
    block,
    check_alike,
    desc_of,
    is_in_place,
    reduce_scatter,
)
from mpiaio.collectives import allreduce, inner, reduce
from mpiaio.collectives.agreement import abort, start_collective
from mpiaio.collectives.builder import SOURCE, TARGET, CollectiveCall, ScheduleBuilder
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.op import Op
from mpiaio.datatypes.reduction import reduction_for
from mpiaio.errors import ContentsError

# Memory for all of the result, which `pairwise` leaves untouched, and this rank's block of it.
_TOTAL, _SHARE, _BLOCKS = 2, 3, 4


def pairwise(builder: ScheduleBuilder, in_place: bool) -> None:
    """p - 1 rounds, in which each rank sends n bytes in all and combines as many."""
    out = _SHARE if in_place else TARGET  # in place, the target overlaps blocks yet to be sent
    reduce.scatter_pairwise(
        builder, builder.local, range(_BLOCKS, _BLOCKS + len(builder.local)), out
    )
    builder.copy(out, TARGET)


def by_allreduce(builder: ScheduleBuilder, in_place: bool) -> None:
    """Allreduce everything, and keep one block: few rounds, and one network user on each node."""
    allreduce.write(builder, SOURCE, _TOTAL)
    builder.wait()
    builder.copy(_SHARE, TARGET)


ALGORITHMS = {"pairwise": pairwise, "allreduce": by_allreduce}


def _write(builder: ScheduleBuilder, in_place: bool) -> None:
    algorithm = "allreduce" if builder.remote else builder.choose("reduce_scatter", builder.local)
    ALGORITHMS[algorithm](builder, in_place)


def _call(name: str) -> CollectiveCall:
    # The forms with and without IN_PLACE send the same messages, and ranks may mix them. So they
    # have one name, and thus one signature.
    call, in_place = (
        CollectiveCall(name, partial(_write, in_place=flag), sized=True, exact=True, takes_op=True)
        for flag in (False, True)
    )
    call.in_place = in_place
    return call


REDUCE_SCATTER, REDUCE_SCATTER_BLOCK = _call("Reduce_scatter"), _call("Reduce_scatter_block")


def with_counts(
    coll: CollectiveContext,
    sendbuf: object,
    recvbuf: object,
    recvcounts: Sequence[int] | None,
    op: Op,
) -> "PreparedCall[None] | Uncounted":
    """Parse the arguments of a Reduce_scatter, with or without `recvcounts`."""
    if recvcounts is not None:
        return reduce_scatter(coll, REDUCE_SCATTER, sendbuf, recvbuf, recvcounts, op)
    in_place = coll.remote is None and is_in_place(sendbuf)
    try:
        target = desc_of(recvbuf, True)
        source = target if in_place else desc_of(sendbuf, False)
        check_alike(coll, source, target)
    except ContentsError as error:  # see arguments.pxi; the peers wait on private contexts
        abort(coll.fork(), error)
        raise
    if in_place:
        raise ValueError("Reduce_scatter in place needs recvcounts")
    reduction_for(op, source.datatype)  # refuses a bad operation at the call
    return Uncounted(coll, source, target, op)


class Uncounted:
    """A Reduce_scatter without `recvcounts`, whose ranks first tell each other their counts."""

    def __init__(
        self, coll: CollectiveContext, source: BufferDescriptor, target: BufferDescriptor, op: Op
    ) -> None:
        self._coll, self._source, self._target, self._op = coll, source, target, op

    def start(self) -> Operation[None]:
        return start_collective(self._coll, self._steps)

    def run(self) -> None:
        block(self.start())

    def repeat(self, coll: CollectiveContext) -> Operation[None]:
        self._source.wait_for_producer()
        self._target.wait_for_producer()
        return start_collective(coll, self._steps)

    async def _steps(self, coll: CollectiveContext) -> None:
        counts = await inner.allgather(coll.local_coll, self._target.count)
        await with_counts(coll, self._source, self._target, counts, self._op).start()
