"""Reduce_scatter and Reduce_scatter_block. After the source and the target come its p blocks."""

from collections.abc import Sequence
from operator import index

from mpiaio import errors
from mpiaio._binding import (
    BufferDescriptor,
    Operation,
    ScheduleRun,
    block,
    check_alike,
    desc_of,
    is_in_place,
    scattering,
    whole_blocks,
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


def _call(name: str, in_place: bool) -> CollectiveCall:
    def write(builder: ScheduleBuilder) -> None:
        algorithm = (
            "allreduce" if builder.remote else builder.choose("reduce_scatter", builder.local)
        )
        ALGORITHMS[algorithm](builder, in_place)

    return CollectiveCall(name, write, sized=True, exact=True)


CALLS = {
    (name, in_place): _call(name, in_place)
    for name in ("Reduce_scatter", "Reduce_scatter_block")
    for in_place in (False, True)
}


def reduce_scatter_block(
    coll: CollectiveContext, sendbuf: object, recvbuf: object, op: Op
) -> ScheduleRun[None]:
    try:
        if coll.remote is None and is_in_place(sendbuf):
            source = target = whole_blocks(recvbuf, True, coll.size)
        else:
            target, source = desc_of(recvbuf, True), whole_blocks(sendbuf, False, coll.size)
        call = CALLS["Reduce_scatter_block", source is target]
        return scattering(coll, call, source, target, [source.count // coll.size] * coll.size, op)
    except ContentsError as error:  # see arguments.pxi
        raise coll.abort(error) from None


def reduce_scatter(
    coll: CollectiveContext,
    sendbuf: object,
    recvbuf: object,
    recvcounts: Sequence[int] | None,
    op: Op,
) -> "ScheduleRun[None] | Uncounted":
    in_place = coll.remote is None and is_in_place(sendbuf)
    try:
        target = desc_of(recvbuf, True)
        source = target if in_place else desc_of(sendbuf, False)
        if recvcounts is not None:
            return _counted(coll, source, target, recvcounts, op)
        check_alike(coll, source, target)
    except ContentsError as error:
        if recvcounts is None:  # the peers wait on private contexts: see `Uncounted`
            abort(coll.fork(), error)
            raise
        raise coll.abort(error) from None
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
        return self.repeat(self._coll)

    def run(self) -> None:
        block(self.start())

    def repeat(self, coll: CollectiveContext) -> Operation[None]:
        return start_collective(coll, self._steps)

    async def _steps(self, coll: CollectiveContext) -> None:
        counts = await inner.allgather(coll.local_coll, self._target.count)
        await reduce_scatter(coll, self._source, self._target, counts, self._op).start()


def _counted(
    coll: CollectiveContext,
    source: BufferDescriptor,
    target: BufferDescriptor,
    recvcounts: Sequence[int],
    op: Op,
) -> ScheduleRun[None]:
    counts = [index(count) for count in recvcounts]
    if len(counts) != coll.size:
        raise ValueError(f"there are {len(counts)} receive counts for a group of {coll.size}")
    if min(counts) < 0:
        raise errors.MPIError(errors.ERR_COUNT, f"the receive count {min(counts)} is negative")
    if sum(counts) != source.count:
        raise ValueError(f"the receive counts add up to {sum(counts)}, not to {source.count}")
    return scattering(coll, CALLS["Reduce_scatter", source is target], source, target, counts, op)
