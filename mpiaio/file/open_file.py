"""What one rank knows of an open file, and how a call on it starts."""

import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final, TypeVar

from mpiaio import errors
from mpiaio._binding import Context, Operation, finished, start
from mpiaio.collectives import agreement
from mpiaio.collectives.agreement import ErrorRecord
from mpiaio.collectives.context import CollectiveContext
from mpiaio.constants import (
    MODE_APPEND,
    MODE_DELETE_ON_CLOSE,
    MODE_RDONLY,
    MODE_SEQUENTIAL,
    MODE_WRONLY,
)
from mpiaio.engine.context_ids import derive_id
from mpiaio.file.descriptor import Descriptor, delete
from mpiaio.file.order import (
    FAILURES,
    AccessOrder,
    Fifo,
    PendingRequest,
    UnreadErrors,
    is_peer_failure,
)
from mpiaio.file.shared_state import SharedState
from mpiaio.file.views import WHOLE_FILE

T = TypeVar("T")

Steps = Callable[[], Awaitable[T]]

CLOSE: Final = "Close"

open_files: Final[list["OpenFile"]] = []  # with the closed ones whose error may be unread


class SharedFloor:
    """Where this rank last saw the shared pointer.

    Only `Seek_shared` and `Set_view` can move the pointer back, and each makes a new floor.
    """

    def __init__(self, etypes: int = 0) -> None:
        self.etypes = etypes


class OpenFile:
    def __init__(
        self,
        coll: CollectiveContext,
        descriptor: Descriptor,
        amode: int,
        hints: dict[str, str],
        size: int,
    ) -> None:
        self.coll, self.descriptor, self.amode, self.hints = coll, descriptor, amode, hints
        self.path = descriptor.path
        self.rank, self.members = coll.rank, coll.local
        self.spans_nodes = len({member.node for member in self.members}) > 1
        self.unusable: str | None = None  # why, once it is
        # Once some ranks have closed the file while others made another call, every collective
        # call fails with that mismatch.
        self.partly_closed: ErrorRecord | None = None
        self.view = WHOLE_FILE
        self.atomic = False
        self.calling = threading.RLock()  # held while a call takes its place in the order

        first = size if amode & MODE_APPEND else 0
        # In etypes. It is pending only while a seek from the end waits for the file's size.
        self.pointer: Operation[int] = finished(first)
        context = Context(derive_id(coll.id, "shared state"), self.rank, self.members)
        self.shared = SharedState(context, first)
        self.last_served_write: Operation[None] | None = None  # a shared or an atomic one

        self.pending: Fifo[PendingRequest] = Fifo()  # all calls. A collective one awaits its turn.
        self.order = AccessOrder(descriptor.size)
        self.shared_pointer_uses: Fifo[PendingRequest] = Fifo()
        self.shared_floor = SharedFloor(first)
        self.last_shared_move: Operation[Any] = finished(None)  # by a collective call
        # A series is some collective calls of one kind in a row. This is the call before it.
        self.before_series: Operation[Any] = finished(None)
        self.last_collective: tuple[str, Operation[Any]] = "Open", finished(None)
        self.unread = UnreadErrors(self.path)
        self.split_access: tuple[str, Operation[None]] | None = None  # between _begin and _end
        self._must_delete = self.rank == 0 and bool(amode & MODE_DELETE_ON_CLOSE)

    def require_usable(self) -> None:
        if self.unusable:
            raise errors.MPIError(errors.ERR_FILE, f"{self.path!r} {self.unusable}")

    def require_access(self, writing: bool) -> None:
        if writing and self.amode & MODE_RDONLY:
            raise errors.MPIError(errors.ERR_READ_ONLY, f"{self.path!r} is open with MODE_RDONLY")
        if not writing and self.amode & MODE_WRONLY:
            raise errors.MPIError(errors.ERR_ACCESS, f"{self.path!r} is open with MODE_WRONLY")

    def require_seekable(self) -> None:
        if self.amode & MODE_SEQUENTIAL:
            detail = f"{self.path!r} is open with MODE_SEQUENTIAL: use the shared pointer"
            raise errors.MPIError(errors.ERR_UNSUPPORTED_OPERATION, detail)

    def start_independent(self, request: PendingRequest, steps: Steps[T]) -> Operation[T]:
        """Start a call that `Close`, other collective calls and the exit wait for.

        The caller holds `calling`.
        """
        request.places.append((self.pending, request))
        request.operation = operation = start(request.run(steps))
        return operation

    async def delete_if_temporary(self) -> None:
        if self._must_delete:
            self._must_delete = False
            try:
                await delete(self.path)
            except errors.MPIError as error:
                if error.error_class != errors.ERR_NO_SUCH_FILE:
                    raise


class CollectiveRequest(PendingRequest):
    """A collective call on a file. It is a series of agreements, and ends with one.

    It begins when the rank's earlier calls on the file have ended. If its steps raise between two
    agreements, the error goes to the next one, and so to every rank.
    """

    coll: CollectiveContext  # private to this call, from its first step on

    def __init__(
        self, file: OpenFile, name: str, *, is_write: bool = False, saves_data: bool = False
    ) -> None:
        super().__init__(file.unread if is_write or saves_data else None, is_write)
        self._file, self._name = file, name

    def start(
        self,
        prepare: Callable[[], Steps[T]],
        clean_up: Callable[[BaseException], Awaitable[None]] | None = None,
        moves_shared_pointer: bool = False,
    ) -> Operation[T]:
        """Start the call.

        Args:
            prepare: Checks the arguments, does what takes effect at the call, and gives the steps.
                If it raises, so does this, at once; and the other ranks' calls fail.
            clean_up: Runs if the call fails, after the other ranks have been told.
            moves_shared_pointer: Later uses of the shared pointer wait for the call.
        """
        file = self._file
        with file.calling:
            if self._name != file.last_collective[0]:
                file.before_series = file.last_collective[1]
            try:
                steps = prepare()
            except Exception as error:
                self._refuse(error)
                raise
            if moves_shared_pointer:
                self.places.append((file.shared_pointer_uses, self))
            operation = self._start(steps, clean_up)
            file.last_collective = self._name, operation
            if moves_shared_pointer:
                file.last_shared_move = operation
        return operation

    def _refuse(self, error: Exception) -> None:
        """Take a bad argument to the other ranks. This rank's program gets the error at once."""
        self.is_write, self.unread, self.skip_at_exit, self.places = False, None, True, []
        copy = ErrorRecord.of(error).exception()  # another thread raises it, and adds to its trace
        leave_running(self._start(partial(self.agree, error=copy), None))

    def _start(
        self, steps: Steps[T], clean_up: Callable[[BaseException], Awaitable[None]] | None
    ) -> Operation[T]:
        async def in_turn() -> T:
            try:
                await self._file.pending.turn(self)
                return await self._fail_together(steps)
            except FAILURES as error:
                if clean_up is not None:
                    await clean_up(error)
                raise

        def on_coll(private: CollectiveContext) -> Awaitable[T]:
            self.coll = private
            return self.run(in_turn)

        self.places.insert(0, (self._file.pending, self))
        self.operation = operation = agreement.start_collective(self._file.coll, on_coll)
        return operation

    async def _fail_together(self, steps: Steps[T]) -> T:
        try:
            return await steps()
        except Exception as error:
            # The other ranks may never make this call, and then the exit must report the error.
            if not self.all_have_joined and not is_peer_failure(error):
                self.record(error)
            await self.agree(error=error)
            raise

    async def agree(
        self,
        value: object = None,
        decide: Callable[[list[Any]], Any] | None = None,
        *,
        error: Exception | None = None,
        **options: Any,
    ) -> Any:
        """`agreement.agree`, on this call's context."""
        file = self._file
        if file.partly_closed is not None:
            raise file.partly_closed.exception() if error is None else error
        try:
            decision = await agreement.agree(
                self.coll, value, decide, error=error, call=self._name, **options
            )
        except Exception as raised:
            calls = agreement.differing_calls(raised)
            if CLOSE in calls:
                file.partly_closed = agreement.mismatch_of(calls)
            if is_peer_failure(raised) or is_peer_failure(raised.__cause__):
                self._release_rank_0()
            raise
        self.all_have_joined = True
        return decision

    def _release_rank_0(self) -> None:
        """Rank 0 may have failed this call because it is at its exit, where it stays only to serve
        shared and atomic writes. It must go now, or this rank's next call would wait for it.
        """
        rank_0 = self._file.members[0]
        for file in list(open_files):
            if file.rank != 0 and file.members[0] is rank_0:
                file.shared.sign_off()


def leave_running(operation: Operation[Any]) -> None:
    """Have the engine drive an operation that is neither waited for nor made a request."""
    operation.then(lambda _: None)
