"""Reads and writes, from the call to the Status."""

from __future__ import annotations  # or each call would evaluate those of its nested functions

import threading
from collections.abc import Awaitable
from functools import partial
from itertools import accumulate

from mpiaio import errors
from mpiaio._binding import (
    VOTE_HAS_GAPS,
    VOTE_TO_REPEAT,
    BufferDescriptor,
    FileEvent,
    Operation,
    Vote,
    finished,
    poll,
    start,
)
from mpiaio.collectives import agreement
from mpiaio.file import two_phase
from mpiaio.file.collective_request import CollectiveRequest, leave_running, private_context
from mpiaio.file.constants import LARGEST_OFFSET, Pointer
from mpiaio.file.open_file import OpenFile, Steps
from mpiaio.file.order import (
    FAILURES,
    BriefAccess,
    FileExtent,
    PendingRequest,
    end_of,
    is_peer_failure,
)
from mpiaio.file.transfer import Payload, stored_bytes, transfer_in_pieces
from mpiaio.file.views import View, checked_offset
from mpiaio.file.workers import workers


class Accesses:
    """The reads and writes of one file."""

    # These two, `file`, `after_vote` and `abort_after_vote` are for `access_briefly`.
    new_place = BriefAccess
    stored_bytes = staticmethod(stored_bytes)

    def __init__(self, file: OpenFile) -> None:
        self.file = file

    def start(
        self, where: int | Pointer, buf: object, writing: bool, collective: bool, blocking: bool
    ) -> Operation[None]:
        """Start an access. Its operation shows the number of bytes."""
        file = self.file
        if blocking and file.rank == 0 and (file.atomic or where is Pointer.SHARED):
            poll()  # the peers need its pointer or its locks too, and the progress thread is slower
        with file.calling:
            file.require_ready()
            own = (_CollectiveAccess if collective else _Access)(file, where, writing)
            operation = own.start(buf, blocking)
            operation.gives_status = True
            own.request.show_count()
            if writing and (file.atomic or (where is Pointer.SHARED and not collective)):
                file.last_served_write = operation
        return operation

    async def after_vote(
        self,
        operation: Operation[None],
        place: PendingRequest,
        vote: Vote,
        view: View,
        offset: int,
        desc: BufferDescriptor,
        writing: bool,
        nbytes: int,
    ) -> None:
        """The rest of a collective access whose rank has moved `nbytes`, and then voted."""
        own = _CollectiveAccess(self.file, offset, writing)
        await own.resume(operation, place, vote, Payload(desc, view, writing), nbytes)

    def abort_after_vote(self, number: int, error: BaseException) -> None:
        """Tell the peers that `after_vote` has failed: an interrupt may precede its own `try`."""
        if self.file.partly_closed is None:
            agreement.abort(private_context(self.file.coll, number), error)

    def begin(self, call: str, where: int | Pointer, buf: object, writing: bool) -> None:
        """The first half of a split collective."""
        file = self.file

        def refuse() -> Steps[None]:
            assert file.split_access is not None
            detail = f"{file.split_access[0]}_begin has not had its _end: only one can be under way"
            raise errors.MPIError(errors.ERR_IO, detail)

        with file.calling:
            file.require_ready()
            if file.split_access is not None:
                CollectiveRequest(file, call).start(refuse, False)
            file.split_access = call, self.start(where, buf, writing, True, False)
            leave_running(file.split_access[1])

    def end(self, call: str) -> Operation[None]:
        file = self.file
        with file.calling:
            file.require_ready()
            if file.split_access is None or file.split_access[0] != call:
                raise errors.MPIError(errors.ERR_IO, f"{call}_end needs a {call}_begin before it")
            (_, operation), file.split_access = file.split_access, None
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

    def start(self, buf: object, blocking: bool) -> Operation[None]:
        file, floor, is_held_up = self._file, 0, False
        self._take_buffer(buf)
        if self._where is Pointer.SHARED:
            floor, is_held_up = file.shared_floor.etypes, not file.last_shared_move.done
            self._offset = advance_shared(file, self._payload.etypes)
        else:
            self._offset = self._own_offset()
        if is_held_up or self._order.deferred:
            self._make_extent(floor)
        file.has_written_alone |= self._writing
        return file.start_independent(self.request, self._in_order, blocking)

    def _take_buffer(self, buf: object) -> None:
        self._file.require_access(self._writing)
        self._payload = Payload(buf, self._file.view, self._writing)

    def _own_offset(self) -> Operation[int]:
        """In etypes. An individual pointer moves on."""
        file = self._file
        file.require_seekable()
        if not isinstance(self._where, Pointer):
            return finished(checked_offset(self._where, "offset"))
        offset, etypes = file.settled_pointer(), self._payload.etypes
        if isinstance(offset, int):
            file.pointer = offset + etypes
            return finished(offset)
        file.pointer = start(_plus(offset, etypes))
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
        descriptor, payload = self._file.descriptor, self._payload
        offset = await self._byte_offset()
        overtakers = [] if self._extent is None else self._extent.overtakers
        if payload.encoding is None and not overtakers:
            nbytes = await descriptor.transfer(payload.view, offset, payload.desc, self._writing)
        else:
            nbytes = await workers.run(transfer_in_pieces, descriptor, payload, offset, overtakers)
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
    _own_part: Operation[int] | None = None  # if the rank does that alone

    def __init__(self, file: OpenFile, where: int | Pointer, writing: bool) -> None:
        super().__init__(file, where, writing)
        self._lock = threading.RLock()

    def _new_request(self) -> CollectiveRequest:
        kind = "_ordered" if self._where is Pointer.SHARED else "_all"
        name = ("Write" if self._writing else "Read") + kind
        return CollectiveRequest(self._file, name, is_write=self._writing)

    def start(self, buf: object, blocking: bool) -> Operation[None]:
        prepare, is_ordered = partial(self._prepare, buf), self._where is Pointer.SHARED
        return self.request.start(prepare, blocking, self._clean_up, is_ordered)

    def resume(
        self,
        operation: Operation[None],
        place: PendingRequest,
        vote: Vote,
        payload: Payload,
        nbytes: int,
    ) -> Awaitable[None]:
        async def steps() -> None:
            await self.request.agree()
            if self.request.flags & VOTE_TO_REPEAT:
                await self._move_together()
            else:
                self._count(nbytes)

        self._payload = payload
        self.request.is_written = nbytes == payload.nbytes
        self._defer()
        return self.request.resume(operation, place, vote, steps, self._clean_up)

    def _prepare(self, buf: object) -> Steps[None]:
        self._take_buffer(buf)
        if self._where is not Pointer.SHARED:
            self._defer()
            return self._together
        # Only all ranks together can find its offset.
        self._offset, self._floor = FileEvent(), self._file.shared_floor
        self.request.places.append((self._order.deferred, self._make_extent(self._floor.etypes)))
        return self._in_rank_order

    def _defer(self) -> None:
        self._offset, self._before_series = self._own_offset(), self._file.before_series
        self._make_extent(0).start_alone = lambda: start(self._do_own_part())
        self.request.places.append((self._order.deferred, self._extent))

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

        part, outcome = PendingRequest(), FileEvent[int]()
        try:
            if self._decide_own_part(outcome) is outcome:
                outcome.finish(await part.run(steps))
        except FAILURES as error:
            outcome.fail(error)
            raise

    async def _together(self) -> None:
        file, payload, offset = self._file, self._payload, await self._byte_offset()
        low, high = payload.view.span(offset, payload.nbytes)
        needs_aggregators = high - low > payload.nbytes and not (
            payload.encoding is None
            and not file.always_aggregates
            and file.descriptor.is_brief(payload.view, offset, payload.desc, self._writing)
        )
        await self.request.agree(flags=VOTE_TO_REPEAT | VOTE_HAS_GAPS * needs_aggregators)
        await self._move_together()

    async def _plan(self, offset: int) -> two_phase.Aggregation | None:
        file, payload = self._file, self._payload
        low, high = payload.view.span(offset, payload.nbytes)
        can_aggregate = (payload.view.ascends or low == high) and not self._atomic
        if self._extent.overtakers:  # aggregators write whole pieces, and could not leave bytes out
            can_aggregate = False
        has_gaps = high - low > payload.nbytes
        size = await file.descriptor.size() if has_gaps and not payload.writing else None

        def decide(ranges: list[object]) -> Awaitable[two_phase.Aggregation | None]:
            is_native = payload.view.encoding is None
            return finished(two_phase.plan_aggregation(ranges, file.members, file.hints, is_native))

        return await self.request.decide((low, high, can_aggregate, has_gaps, size), decide)

    async def _move_together(self) -> None:
        """What follows the vote."""
        request, payload, aggregation = self.request, self._payload, None
        if request.flags & VOTE_HAS_GAPS:
            offset = await self._byte_offset()  # it has passed this check before the vote
            aggregation = await request.or_abort(self._plan(offset))

        def aggregate(nbytes: int) -> Awaitable[int]:
            assert aggregation is not None
            descriptor = self._file.descriptor
            return two_phase.TwoPhase(
                request, descriptor, aggregation, payload, offset, nbytes
            ).run()

        if (own_part := self._decide_own_part(None)) is not None:
            await end_of(own_part)
            if aggregation is not None:  # it has no bytes left to move, but may be an aggregator
                await aggregate(0)
            nbytes = await own_part  # its error needs an agreement, and a round may begin without
        else:
            nbytes = await (self._alone() if aggregation is None else aggregate(payload.nbytes))
        await self.request.agree()
        self._count(nbytes)

    async def _in_rank_order(self) -> None:
        async def offsets(counts: list[int]) -> list[int]:
            first = await self._file.shared.advance(sum(counts))
            return [min(each, LARGEST_OFFSET) for each in accumulate(counts, initial=first)]

        request = self.request
        await request.agree()
        *starts, self._floor.etypes = await request.or_abort(
            request.decide(self._payload.etypes, offsets)
        )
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
