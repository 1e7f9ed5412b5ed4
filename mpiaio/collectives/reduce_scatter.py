"""Reduce_scatter and Reduce_scatter_block. After the source and the target come its p blocks."""

from collections.abc import Sequence
from operator import index

from mpiaio import errors
from mpiaio._binding import (
    Operation,
    Region,
    Schedule,
    check_alike,
    is_in_place,
    region_of,
    scattering,
    whole_blocks,
)
from mpiaio.collectives import allreduce, inner, reduce
from mpiaio.collectives.agreement import abort, start_collective
from mpiaio.collectives.plan import SOURCE, TARGET, Call, Plan
from mpiaio.collectives.team import Team
from mpiaio.datatypes.op import Op
from mpiaio.datatypes.reduction import reduction_for
from mpiaio.errors import ContentsError

# Memory for all of the result, which `pairwise` leaves untouched, and this rank's block of it.
_TOTAL, _SHARE, _BLOCKS = 2, 3, 4


def pairwise(plan: Plan, in_place: bool) -> None:
    """p - 1 rounds, in which each rank sends n bytes in all and combines as many."""
    out = _SHARE if in_place else TARGET  # in place, the target overlaps blocks yet to be sent
    reduce.scatter_pairwise(plan, plan.local, range(_BLOCKS, _BLOCKS + len(plan.local)), out)
    plan.copy(out, TARGET)


def by_allreduce(plan: Plan, in_place: bool) -> None:
    """Allreduce everything, and keep one block: few rounds, and one network user on each node."""
    allreduce.write(plan, SOURCE, _TOTAL)
    plan.wait()
    plan.copy(_SHARE, TARGET)


ALGORITHMS = {"pairwise": pairwise, "allreduce": by_allreduce}


def _call(name: str, in_place: bool) -> Call:
    def write(plan: Plan) -> None:
        algorithm = "allreduce" if plan.remote else plan.choose("reduce_scatter", plan.local)
        ALGORITHMS[algorithm](plan, in_place)

    return Call(name, write, sized=True, exact=True)


CALLS = {
    (name, in_place): _call(name, in_place)
    for name in ("Reduce_scatter", "Reduce_scatter_block")
    for in_place in (False, True)
}


def reduce_scatter_block(team: Team, sendbuf: object, recvbuf: object, op: Op) -> Schedule[None]:
    try:
        if team.remote is None and is_in_place(sendbuf):
            source = target = whole_blocks(recvbuf, True, team.size)
        else:
            target, source = region_of(recvbuf, True), whole_blocks(sendbuf, False, team.size)
        call = CALLS["Reduce_scatter_block", source is target]
        return scattering(team, call, source, target, [source.count // team.size] * team.size, op)
    except ContentsError as error:  # see arguments.pxi
        raise team.refuse(error) from None


def reduce_scatter(
    team: Team, sendbuf: object, recvbuf: object, recvcounts: Sequence[int] | None, op: Op
) -> "Schedule[None] | Uncounted":
    in_place = team.remote is None and is_in_place(sendbuf)
    try:
        target = region_of(recvbuf, True)
        source = target if in_place else region_of(sendbuf, False)
        if recvcounts is not None:
            return _counted(team, source, target, recvcounts, op)
        check_alike(team, source, target)
    except ContentsError as error:
        if recvcounts is None:  # the peers wait on the teams of their Uncounted
            abort(team.fork(), error)
            raise
        raise team.refuse(error) from None
    if in_place:
        raise ValueError("Reduce_scatter in place needs recvcounts")
    reduction_for(op, source.datatype)  # refuses a bad operation at the call
    return Uncounted(team, source, target, op)


class Uncounted:
    """A Reduce_scatter without `recvcounts`, whose ranks first tell each other their counts."""

    def __init__(self, team: Team, source: Region, target: Region, op: Op) -> None:
        self._team, self._source, self._target, self._op = team, source, target, op

    def start(self) -> Operation[None]:
        return self.repeat(self._team)

    def repeat(self, team: Team) -> Operation[None]:
        return start_collective(team, self._run)

    async def _run(self, team: Team) -> None:
        counts = await inner.allgather(team.local_team, self._target.count)
        await reduce_scatter(team, self._source, self._target, counts, self._op).start()


def _counted(
    team: Team, source: Region, target: Region, recvcounts: Sequence[int], op: Op
) -> Schedule[None]:
    counts = [index(count) for count in recvcounts]
    if len(counts) != team.size:
        raise ValueError(f"there are {len(counts)} receive counts for a group of {team.size}")
    if min(counts) < 0:
        raise errors.MPIError(errors.ERR_COUNT, f"the receive count {min(counts)} is negative")
    if sum(counts) != source.count:
        raise ValueError(f"the receive counts add up to {sum(counts)}, not to {source.count}")
    return scattering(team, CALLS["Reduce_scatter", source is target], source, target, counts, op)
