"""Neighbourhood collectives: one round. The slots are the blocks to receive, then to send."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from mpiaio._binding import (
    NO_OP,
    NO_ROOT,
    BufferDescriptor,
    Schedule,
    ScheduleRun,
    desc_of,
    equal_descs,
    vector_descs,
)
from mpiaio.collectives.blocks import Parser
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.signatures import code_of
from mpiaio.constants import PROC_NULL
from mpiaio.datatypes.buffers import w_descs
from mpiaio.datatypes.type_checks import check_fortran_blocks
from mpiaio.errors import ContentsError

ALLGATHER = "Neighbor_allgather", equal_descs
ALLGATHERV = "Neighbor_allgatherv", vector_descs
ALLTOALL = "Neighbor_alltoall", equal_descs
ALLTOALLV = "Neighbor_alltoallv", vector_descs
ALLTOALLW = "Neighbor_alltoallw", w_descs
for _name, _ in (ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW):
    code_of(_name)  # so that a rank which never makes the call can name it in a mismatch
for _name in ("neighbor_allgather", "neighbor_alltoall"):
    code_of(_name)


class Neighborhood(NamedTuple):
    """A collective context, and a rank's neighbours in it, in the order of their blocks."""

    coll: CollectiveContext
    sources: Sequence[int]
    destinations: Sequence[int]
    cartesian: bool  # the neighbours are the lower and the upper one of each dimension

    def schedule(self, name: str, objects: bool = False) -> Schedule:
        call = _call(name, tuple(self.sources), tuple(self.destinations), self.cartesian, objects)
        return self.coll.schedules[call, NO_ROOT, 0, NO_OP]


@lru_cache(maxsize=1024)
def _call(
    name: str, sources: Sequence[int], destinations: Sequence[int], cartesian: bool, objects: bool
) -> CollectiveCall:
    return CollectiveCall(name, partial(_write, sources, destinations, cartesian), objects=objects)


def _write(
    sources: Sequence[int], destinations: Sequence[int], cartesian: bool, builder: ScheduleBuilder
) -> None:
    for at in range(len(sources)):
        # In a periodic dimension of 1 or 2, both neighbours are one rank, so order decides.
        # Its first message goes downwards, and so belongs in this rank's upper slot.
        slot = at ^ 1 if cartesian else at
        if sources[slot] != PROC_NULL:
            builder.receive(slot, sources[slot])
    for slot, destination in enumerate(destinations, len(sources)):
        if destination != PROC_NULL:
            builder.send(slot, destination)


def _repeated(spec: object, writable: bool, blocks: int) -> list[BufferDescriptor]:
    return [desc_of(spec, writable)] * blocks


def _prepare(
    around: Neighborhood,
    name: str,
    inward: Parser,
    recvbuf: object,
    outward: Parser,
    sendbuf: object,
) -> ScheduleRun[None]:
    try:
        incoming = inward(recvbuf, True, len(around.sources))
        outgoing = outward(sendbuf, False, len(around.destinations))
        own = outgoing[0] if outgoing and outward is _repeated else None
        if incoming and incoming[0].fortran:
            check_fortran_blocks(incoming[0], own, len(incoming))
        if outgoing and own is None and outgoing[0].fortran:
            check_fortran_blocks(outgoing[0], None, len(outgoing))
    except ContentsError as error:  # see arguments.pxi
        raise around.coll.abort(error) from None
    run: ScheduleRun[None] = ScheduleRun(around.coll, around.schedule(name), incoming + outgoing)
    return run.writes(0, len(around.sources))


def allgather(
    around: Neighborhood, form: tuple[str, Parser], sendbuf: object, recvbuf: object
) -> ScheduleRun[None]:
    name, parse = form
    return _prepare(around, name, parse, recvbuf, _repeated, sendbuf)


def alltoall(
    around: Neighborhood, form: tuple[str, Parser], sendbuf: object, recvbuf: object
) -> ScheduleRun[None]:
    name, parse = form
    return _prepare(around, name, parse, recvbuf, parse, sendbuf)
