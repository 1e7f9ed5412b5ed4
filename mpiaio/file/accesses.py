"""Reads and writes, from the call to the Status."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mpiaio import errors
from mpiaio.datatypes.region import Block
from mpiaio.engine.operation import Operation, finished, start
from mpiaio.file import independent, keeper, two_phase
from mpiaio.file.constants import Pointer
from mpiaio.file.meeting import Meeting
from mpiaio.file.open_file import Flight, OpenFile, Steps, is_peer_failure
from mpiaio.file.order import FAILURES, AccessOrder, Footprint, end_of
from mpiaio.file.streams import Payload
from mpiaio.file.views import checked_offset
from mpiaio.file.workers import workers


def access(
    file: OpenFile, where: int | Pointer, buf: object, writing: bool, collective: bool
) -> Operation[None]:
    """Start an access. Its operation shows the number of bytes."""
    flight = Flight(writing)
    with file.calling:
        file.require_usable()
        if collective:
            moved = _start_collective(file, where, buf, flight)
        else:
            moved = _Access(file, buf, flight).start_alone(where)
        outcome: Operation[None] = Operation()
        outcome.gives_status = True
        start(_conclude(moved, outcome))
        if writing and (file.atomic or (where is Pointer.SHARED and not collective)):
            file.last_keeper_write = outcome
        return file.track(outcome, flight)


def _start_collective(
    file: OpenFile, where: int | Pointer, buf: object, flight: Flight
) -> Operation[int]:
    is_ordered = where is Pointer.SHARED
    call = ("Write" if flight.is_write else "Read") + ("_ordered" if is_ordered else "_all")
    own: _Access

    def prepare() -> Steps[int]:
        nonlocal own
        own = _Access(file, buf, flight)
        return own.steps(where)

    together = file.start_collective(call, prepare, is_ordered, flight)
    return file.order.add(own.footprint, start(own.outcome_of(together)))


async def _conclude(moved: Operation[int], outcome: Operation[None]) -> None:
    """A composite, since a Ctrl-C could strike a callback before its first line."""
    try:
        outcome.nbytes = await moved
    except FAILURES as error:
        outcome.error = error
    outcome.finish()


class _Access:
    """The view, the mode and the pointer count as they are at the call."""

    def __init__(self, file: OpenFile, buf: object, flight: Flight) -> None:
        file.require_access(flight.is_write)
        self._file, self._flight = file, flight
        self._payload = Payload(buf, file.view, flight.is_write)
        self._atomic = file.atomic
        self._overtakers: list[Footprint] = []

    def _own_place(self, where: int | Pointer) -> Operation[int]:
        """Its offset in etypes. An individual pointer moves on."""
        file = self._file
        file.require_seekable()
        if not isinstance(where, Pointer):
            return finished(checked_offset(where, "offset"))
        place = file.pointer
        file.pointer = start(_plus(place, self._payload.etypes))
        return place

    def _make_footprint(self, floor: int) -> Footprint:
        payload = self._payload
        footprint = Footprint(payload.view, self._place, payload.nbytes, payload.writing, floor)
        self._overtakers = footprint.overtakers
        return footprint

    def start_alone(self, where: int | Pointer) -> Operation[int]:
        file = self._file
        if where is Pointer.SHARED:
            floor, held_up = file.shared_floor.etypes, not file.last_shared_move.done
            self._place = advance_shared(file, self._payload.etypes)
        else:
            floor, held_up = 0, False
            self._place = self._own_place(where)
        return file.order.run(partial(self._make_footprint, floor), self._alone, held_up)

    def steps(self, where: int | Pointer) -> Steps[int]:
        """Those of a collective access."""
        file = self._file
        if where is Pointer.SHARED:
            self._place, self._floor = Operation(), file.shared_floor
            self.footprint = self._make_footprint(self._floor.etypes)
            self.footprint.goes_alone.finish(False)  # it needs the others to find its place
            self._own_part = finished(0)
            return self._in_rank_order
        self._place = self._own_place(where)
        self.footprint = self._make_footprint(0)
        self._own_part = start(self._alone_if_needed(file.order, file.before_series))
        return self._together

    async def _alone_if_needed(self, order: AccessOrder, before: Operation[Any]) -> int:
        """This rank's part of a collective access, if that is needed before the peers come."""
        if not await self.footprint.goes_alone:
            return 0
        # It may pass collective accesses of its own direction, but no other collective call: a read
        # must see what the peers wrote before it, and a write must not change what they read.
        await end_of(before)
        return await order.in_order(self.footprint, self._alone)

    async def outcome_of(self, together: Operation[int]) -> int:
        try:
            return await together
        except FAILURES as error:
            goes_alone, flight = self.footprint.goes_alone, self._flight
            goes_alone.finish(False)
            await end_of(self._own_part)  # it uses the program's buffer
            if flight.is_write and is_peer_failure(error):
                # The program may never look at this call, and expects its bytes to be written.
                if self._place.done and not flight.is_written and not goes_alone.result():
                    await self._unlocked()
                if flight.is_written:
                    flight.excuse(error)
            raise

    async def _offset(self) -> int:
        offset = await self._place * self._payload.view.etype_size
        self._payload.view.span(offset, self._payload.nbytes)
        return offset

    async def _unlocked(self) -> int:
        descriptor, offset = self._file.descriptor, await self._offset()
        nbytes = await workers.run(
            independent.transfer, descriptor, self._payload, offset, self._overtakers
        )
        self._flight.is_written = True
        return nbytes

    async def _alone(self) -> int:
        file, payload = self._file, self._payload
        if payload.nbytes == 0:
            await self._place
            self._flight.is_written = True
            return 0
        if not self._atomic:
            return await self._unlocked()
        span = payload.view.span(await self._offset(), payload.nbytes)
        key = file.keeper_client.new_tag()
        try:
            await file.keeper_client.lock(key, *span, payload.writing)
            nbytes = await self._past_caches()
        except FAILURES:
            file.keeper_client.unlock(key)
            raise
        file.keeper_client.unlock(key)
        return nbytes

    async def _past_caches(self) -> int:
        """Each node caches the file, and without file locks nothing tells it of the others."""
        file, writing = self._file, self._payload.writing
        if file.spans_nodes and not writing:
            await file.descriptor.drop_cache()
        nbytes = await self._unlocked()
        if file.spans_nodes and writing:
            await file.descriptor.sync()
        return nbytes

    async def _together(self, meeting: Meeting) -> int:
        file, payload, offset = self._file, self._payload, await self._offset()
        low, high = payload.view.span(offset, payload.nbytes)
        can_aggregate = (payload.view.ascends or low == high) and not self._atomic
        can_aggregate = can_aggregate and not self._overtakers  # aggregators write whole pieces
        has_gaps = high - low > payload.nbytes
        size = await file.descriptor.size() if has_gaps and not payload.writing else None
        share = two_phase.Share(low, high, can_aggregate, has_gaps, size)
        decide = partial(two_phase.make_plan, members=file.members, hints=file.hints)
        plan = await meeting.agree(share, decide)
        self.footprint.goes_alone.finish(False)
        if self.footprint.goes_alone.result():
            nbytes = await self._own_part
            if plan is not None:  # it has no bytes left to move, but may be an aggregator
                await two_phase.TwoPhase(meeting, file.descriptor, plan, payload, offset, 0).run()
        elif plan is not None:
            nbytes = await two_phase.TwoPhase(
                meeting, file.descriptor, plan, payload, offset, payload.nbytes
            ).run()
        else:
            nbytes = await self._alone()
        await meeting.agree()
        return nbytes

    async def _in_rank_order(self, meeting: Meeting) -> int:
        def places(counts: list[int]) -> list[int]:
            assert self._file.keeper is not None
            return [self._file.keeper.advance(count) for count in (*counts, 0)]

        *starts, self._floor.etypes = await meeting.agree(self._payload.etypes, places)
        self._place.finish(starts[meeting.rank])
        nbytes = await self._alone()
        await meeting.agree()
        return nbytes


async def _plus(place: Awaitable[int], etypes: int) -> int:
    return await place + etypes


def advance_shared(file: OpenFile, etypes: int) -> Operation[int]:
    """Move the shared pointer, after the earlier calls that move it. Gives where it was."""

    async def ask() -> Operation[Block]:
        return file.keeper_client.advance(etypes)  # the next question need not await the answer

    async def steps() -> int:
        place = await keeper.answer_of(await file.shared_turns.run(ask))
        floor.etypes = place + etypes
        return place

    floor = file.shared_floor
    return start(steps())


def begin(file: OpenFile, call: str, start_access: Callable[[], Operation[None]]) -> None:
    """The first half of a split collective."""

    def refuse() -> Steps[None]:
        assert file.split_access is not None
        detail = f"{file.split_access[0]}_begin has not had its _end: only one can be under way"
        raise errors.MPIError(errors.ERR_IO, detail)

    with file.calling:
        if file.split_access is not None:
            file.collective(call, refuse)
        file.split_access = call, start_access()


def end(file: OpenFile, call: str) -> Operation[None]:
    with file.calling:
        if file.split_access is None or file.split_access[0] != call:
            raise errors.MPIError(errors.ERR_IO, f"{call}_end needs a {call}_begin before it")
        (_, operation), file.split_access = file.split_access, None
    return operation
