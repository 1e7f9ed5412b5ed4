"""Reads and writes, from the call to the Status."""

import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from mpiaio import errors
from mpiaio.datatypes.region import Block
from mpiaio.engine.operation import Operation, finished, start
from mpiaio.file import independent, keeper, two_phase
from mpiaio.file.constants import Pointer
from mpiaio.file.meeting import Meeting
from mpiaio.file.open_file import Flight, OpenFile, Steps
from mpiaio.file.order import FAILURES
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
        if not collective:
            moved = _Access(file, buf, writing, flight).start_alone(where)
        else:
            is_ordered = where is Pointer.SHARED
            call = ("Write" if writing else "Read") + ("_ordered" if is_ordered else "_all")
            moved = file.start_collective(
                call, lambda: _Access(file, buf, writing, flight).steps(where), is_ordered, flight
            )
        outcome: Operation[None] = Operation()
        outcome.gives_status = True
        start(_conclude(moved, flight, outcome))
        return file.track(outcome, flight)


async def _conclude(moved: Operation[int], flight: Flight, outcome: Operation[None]) -> None:
    """A composite, since a Ctrl-C could strike a callback before its first line."""
    try:
        outcome.nbytes = await moved
    except FAILURES as error:
        outcome.error = error
    flight.write_alone = None  # it holds the program's buffer, in a cycle
    outcome.finish()


class _Access:
    """The view, the mode and the pointer count as they are at the call."""

    def __init__(self, file: OpenFile, buf: object, writing: bool, flight: Flight) -> None:
        file.require_access(writing)
        self._file, self._flight = file, flight
        self._payload = Payload(buf, file.view, writing)
        self._atomic = file.atomic

    def _place(self, where: int | Pointer) -> Operation[int]:
        """Its offset in etypes. An individual pointer moves on."""
        file = self._file
        file.require_seekable()
        if not isinstance(where, Pointer):
            return finished(checked_offset(where, "offset"))
        place = file.pointer
        file.pointer = start(_plus(place, self._payload.etypes))
        return place

    def start_alone(self, where: int | Pointer) -> Operation[int]:
        file = self._file
        if where is not Pointer.SHARED:
            return file.own_turns.run(partial(self._alone_at, self._place(where)))
        place = advance_shared(file, self._payload.etypes, self._flight)
        return start(self._in_turn_at(place, file.own_turns.last))

    def steps(self, where: int | Pointer) -> Steps[int]:
        """Those of a collective access."""
        if where is Pointer.SHARED:
            return self._in_rank_order
        place = self._place(where)
        if self._payload.writing:
            self._flight.write_alone = partial(self._unlocked_at, place)
        return partial(self._together_at, place)

    async def _offset(self, place: Operation[int]) -> int:
        offset = await place * self._payload.view.etype_size
        self._payload.view.span(offset, self._payload.nbytes)
        return offset

    async def _in_turn_at(self, place: Operation[int], earlier: Operation[None]) -> int:
        await place
        await earlier
        return await self._file.placed_turns.run(partial(self._alone_at, place))

    async def _unlocked_at(self, place: Operation[int]) -> int:
        descriptor, offset = self._file.descriptor, await self._offset(place)
        return await workers.run(independent.transfer, descriptor, self._payload, offset)

    async def _alone_at(self, place: Operation[int]) -> int:
        file, payload = self._file, self._payload
        if payload.nbytes == 0:
            return 0
        if not self._atomic:
            return await self._unlocked_at(place)
        span = payload.view.span(await self._offset(place), payload.nbytes)
        key = file.keeper_client.new_tag()
        try:
            await file.keeper_client.lock(key, *span, payload.writing)
            nbytes = await self._past_caches(place)
        except FAILURES:
            file.keeper_client.unlock(key)
            raise
        file.keeper_client.unlock(key)
        return nbytes

    async def _past_caches(self, place: Operation[int]) -> int:
        """Each node caches the file, and without file locks nothing tells it of the others."""
        file, writing = self._file, self._payload.writing
        if file.spans_nodes and not writing:
            await file.descriptor.drop_cache()
        nbytes = await self._unlocked_at(place)
        if file.spans_nodes and writing:
            await file.descriptor.sync()
        return nbytes

    async def _together_at(self, place: Operation[int], meeting: Meeting) -> int:
        try:
            nbytes = await self._by_plan(place, meeting)
            await meeting.agree()
        except errors.MPIError as error:
            # The rank may have left without waiting for this call, and expects it to be written.
            write_alone = self._flight.write_alone
            if error.error_class == errors.ERR_PROC_FAILED and write_alone is not None:
                with contextlib.suppress(errors.MPIError):
                    await write_alone()
            raise
        return nbytes

    async def _by_plan(self, place: Operation[int], meeting: Meeting) -> int:
        file, payload, offset = self._file, self._payload, await self._offset(place)
        low, high = payload.view.span(offset, payload.nbytes)
        can_aggregate = (payload.view.ascends or low == high) and not self._atomic
        has_gaps = high - low > payload.nbytes
        size = await file.descriptor.size() if has_gaps and not payload.writing else None
        share = two_phase.Share(low, high, can_aggregate, has_gaps, size)
        decide = partial(two_phase.make_plan, members=file.members, hints=file.hints)
        plan = await meeting.agree(share, decide)
        if plan is not None:
            return await two_phase.TwoPhase(meeting, file.descriptor, plan, payload, offset).run()
        nbytes = await self._alone_at(place)
        self._flight.write_alone = None
        return nbytes

    async def _in_rank_order(self, meeting: Meeting) -> int:
        def places(counts: list[int]) -> list[int]:
            assert self._file.keeper is not None
            return [self._file.keeper.advance(count) for count in counts]

        place = (await meeting.agree(self._payload.etypes, places))[meeting.rank]
        nbytes = await self._alone_at(finished(place))
        await meeting.agree()
        return nbytes


async def _plus(place: Awaitable[int], etypes: int) -> int:
    return await place + etypes


def advance_shared(file: OpenFile, etypes: int, flight: Flight) -> Operation[int]:
    """Move the shared pointer, after the earlier calls that move it. Gives where it was."""

    async def ask() -> Operation[Block]:
        return file.keeper_client.advance(etypes)  # the next question need not await the answer

    async def steps() -> int:
        return await keeper.answer_of(await file.shared_turns.run(ask))

    flight.behind.append(file.shared_turns.last)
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
