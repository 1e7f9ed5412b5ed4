"""Reads and writes, from the call to the Status."""

import threading
from collections.abc import Awaitable, Callable
from functools import partial

from mpiaio import errors
from mpiaio._binding import Operation, finished, start
from mpiaio.file import two_phase
from mpiaio.file.constants import Pointer
from mpiaio.file.descriptor import workers
from mpiaio.file.open_file import CollectiveRequest, OpenFile, Steps, leave_running
from mpiaio.file.order import FAILURES, Event, FileExtent, PendingRequest, end_of, is_peer_failure
from mpiaio.file.transfer import Payload, transfer
from mpiaio.file.views import checked_offset


def access(
    file: OpenFile, where: int | Pointer, buf: object, writing: bool, collective: bool
) -> Operation[None]:
    """Start an access. Its operation shows the number of bytes."""
    with file.calling:
        file.require_usable()
        own = (_CollectiveAccess if collective else _Access)(file, where, writing)
        operation = own.start(buf)
        operation.gives_status = True
        own.request.show_count()
        if writing and (file.atomic or (where is Pointer.SHARED and not collective)):
            file.last_served_write = operation
    return operation


class _Access:
    """An independent access. The view, the mode and the pointer count as they are at the call."""

    def __init__(self, file: OpenFile, where: int | Pointer, writing: bool) -> None:
        self._file, self._where, self._writing = file, where, writing
        self._order, self._atomic = file.order, file.atomic
        self._extent: FileExtent | None = None  # made only if the access can conflict
        self.request = self._new_request()

    def _new_request(self) -> PendingRequest:
        return PendingRequest(self._file.unread if self._writing else None, self._writing)

    def start(self, buf: object) -> Operation[None]:
        file, floor, is_held_up = self._file, 0, False
        self._take_buffer(buf)
        if self._where is Pointer.SHARED:
            floor, is_held_up = file.shared_floor.etypes, not file.last_shared_move.done
            self._offset = advance_shared(file, self._payload.etypes)
        else:
            self._offset = self._own_offset()
        if is_held_up or self._order.deferred:
            self._make_extent(floor)
        return file.start_independent(self.request, self._in_order)

    def _take_buffer(self, buf: object) -> None:
        self._file.require_access(self._writing)
        self._payload = Payload(buf, self._file.view, self._writing)

    def _own_offset(self) -> Operation[int]:
        """In etypes. An individual pointer moves on."""
        file = self._file
        file.require_seekable()
        if not isinstance(self._where, Pointer):
            return finished(checked_offset(self._where, "offset"))
        offset = file.pointer
        file.pointer = start(_plus(offset, self._payload.etypes))
        return offset

    def _make_extent(self, floor: int) -> FileExtent:
        payload = self._payload
        self._extent = FileExtent(payload.view, self._offset, payload.nbytes, self._writing, floor)
        return self._extent

    async def _in_order(self) -> None:
        if self._extent is None:
            await self.request.queue_up(self._order.queue)
        else:
            await self._order.turn(self.request, self._extent)
        self._count(await self._alone())

    def _count(self, nbytes: int) -> None:
        self.request.nbytes = nbytes
        self.request.show_count()

    async def _byte_offset(self) -> int:
        """Its offset in the view's bytes. Raises if the view does not reach that far."""
        offset = await self._offset * self._payload.view.etype_size
        self._payload.view.span(offset, self._payload.nbytes)
        return offset

    async def _alone(self) -> int:
        """Move this rank's bytes without other ranks' help, under a range lock in atomic mode."""
        file, payload = self._file, self._payload
        if payload.nbytes == 0:
            await self._offset
            self.request.is_written = True
            return 0
        if not self._atomic:
            return await self._unlocked()
        span = payload.view.span(await self._byte_offset(), payload.nbytes)
        return await file.shared.locked(*span, payload.writing, self._past_caches)

    async def _unlocked(self) -> int:
        descriptor, offset = self._file.descriptor, await self._byte_offset()
        overtakers = [] if self._extent is None else self._extent.overtakers
        nbytes = await workers.run(transfer, descriptor, self._payload, offset, overtakers)
        self.request.is_written = True
        return nbytes

    async def _past_caches(self) -> int:
        """Each node caches the file, and without file locks nothing tells it of others' writes."""
        file = self._file
        if file.spans_nodes and not self._writing:
            await file.descriptor.drop_cache()
        nbytes = await self._unlocked()
        if file.spans_nodes and self._writing:
            await file.descriptor.sync()
        return nbytes


class _CollectiveAccess(_Access):
    request: CollectiveRequest
    _extent: FileExtent

    def _new_request(self) -> CollectiveRequest:
        kind = "_ordered" if self._where is Pointer.SHARED else "_all"
        name = ("Write" if self._writing else "Read") + kind
        return CollectiveRequest(self._file, name, is_write=self._writing)

    def start(self, buf: object) -> Operation[None]:
        self._lock = threading.RLock()
        self._own_part: Operation[int] | None = None  # if the rank does that alone
        is_ordered = self._where is Pointer.SHARED
        return self.request.start(partial(self._prepare, buf), self._clean_up, is_ordered)

    def _prepare(self, buf: object) -> Steps[None]:
        self._take_buffer(buf)
        if self._where is Pointer.SHARED:  # only all ranks together can find its offset
            self._offset, self._floor = Event(), self._file.shared_floor
            self._make_extent(self._floor.etypes)
            steps = self._in_rank_order
        else:
            self._offset, self._before_series = self._own_offset(), self._file.before_series
            self._make_extent(0).start_alone = lambda: start(self._do_own_part())
            steps = self._together
        self.request.places.append((self._order.deferred, self._extent))
        return steps

    def _decide_own_part(self, alone: Operation[int] | None) -> Operation[int] | None:
        """Decide whether this rank's part is done alone. The first decision counts."""
        with self._lock:
            if self._extent.start_alone is not None:
                self._extent.start_alone, self._own_part = None, alone
            return self._own_part

    async def _do_own_part(self) -> None:
        """Do this rank's part independently, since it is needed before the peers have come."""

        async def steps() -> int:
            # It may pass collective accesses of its own direction, but no other collective call: a
            # read must see what the peers wrote before it, and a write must not change what they
            # read.
            await end_of(self._before_series)
            await self._order.turn_of_deferred(part, self._extent)
            return await self._alone()

        part, outcome = PendingRequest(), Event[int]()
        try:
            if self._decide_own_part(outcome) is outcome:
                outcome.finish(await part.run(steps))
        except FAILURES as error:
            outcome.fail(error)
            raise

    async def _together(self) -> None:
        file, payload, offset = self._file, self._payload, await self._byte_offset()
        low, high = payload.view.span(offset, payload.nbytes)
        can_aggregate = (payload.view.ascends or low == high) and not self._atomic
        if self._extent.overtakers:  # aggregators write whole pieces, and could not leave bytes out
            can_aggregate = False
        has_gaps = high - low > payload.nbytes
        size = await file.descriptor.size() if has_gaps and not payload.writing else None
        own_range = tuple(two_phase.AccessRange(low, high, can_aggregate, has_gaps, size))
        decide = partial(two_phase.plan_aggregation, members=file.members, hints=file.hints)
        # If no rank has gaps, there is nothing to aggregate.
        aggregation = await self.request.agree(own_range, decide, wants_decision=has_gaps)

        def aggregate(nbytes: int) -> Awaitable[int]:
            request, descriptor = self.request, file.descriptor
            return two_phase.TwoPhase(
                request, descriptor, aggregation, payload, offset, nbytes
            ).run()

        if (own_part := self._decide_own_part(None)) is not None:
            nbytes = await own_part
            if aggregation is not None:  # it has no bytes left to move, but may be an aggregator
                await aggregate(0)
        else:
            nbytes = await (self._alone() if aggregation is None else aggregate(payload.nbytes))
        await self.request.agree()
        self._count(nbytes)

    async def _in_rank_order(self) -> None:
        def offsets(counts: list[int]) -> list[int]:
            return [self._file.shared.advance(count).result() for count in (*counts, 0)]

        *starts, self._floor.etypes = await self.request.agree(self._payload.etypes, offsets)
        self._offset.finish(starts[self._file.rank])
        nbytes = await self._alone()
        await self.request.agree()
        self._count(nbytes)

    async def _clean_up(self, error: BaseException) -> None:
        request, own_part = self.request, self._decide_own_part(None)
        if own_part is not None:
            await end_of(own_part)  # it uses the program's buffer
        if self._writing and is_peer_failure(error):
            # The program may never look at this call, and expects its bytes to be written.
            if self._offset.done and not request.is_written and own_part is None:
                await self._unlocked()
            if request.is_written:
                request.excuse(error)


async def _plus(offset: Awaitable[int], etypes: int) -> int:
    return await offset + etypes


def advance_shared(file: OpenFile, etypes: int) -> Operation[int]:
    """Move the shared pointer, after the earlier calls that move it. Gives where it was."""
    request, floor = PendingRequest(), file.shared_floor

    async def steps() -> int:
        await request.queue_up(file.shared_pointer_uses)
        asked = file.shared.advance(etypes)
        file.shared_pointer_uses.leave(request)  # answers come in order, so the next may ask now
        offset = await asked
        floor.etypes = offset + etypes
        return offset

    return start(request.run(steps))


def begin(file: OpenFile, call: str, start_access: Callable[[], Operation[None]]) -> None:
    """The first half of a split collective."""

    def refuse() -> Steps[None]:
        assert file.split_access is not None
        detail = f"{file.split_access[0]}_begin has not had its _end: only one can be under way"
        raise errors.MPIError(errors.ERR_IO, detail)

    with file.calling:
        if file.split_access is not None:
            CollectiveRequest(file, call).start(refuse)
        file.split_access = call, start_access()
        leave_running(file.split_access[1])


def end(file: OpenFile, call: str) -> Operation[None]:
    with file.calling:
        if file.split_access is None or file.split_access[0] != call:
            raise errors.MPIError(errors.ERR_IO, f"{call}_end needs a {call}_begin before it")
        (_, operation), file.split_access = file.split_access, None
    return operation
