"""What one rank knows of an open file."""

from __future__ import annotations  # or each call would evaluate those of its nested functions

import threading
from collections.abc import Awaitable, Callable
from typing import Any, Final, TypeVar

from mpiaio import errors
from mpiaio._binding import Context, Fifo, Operation, Voter, finished
from mpiaio.collectives.agreement import ErrorRecord
from mpiaio.constants import (
    MODE_APPEND,
    MODE_DELETE_ON_CLOSE,
    MODE_RDONLY,
    MODE_SEQUENTIAL,
    MODE_WRONLY,
)
from mpiaio.engine.context_ids import derive_id
from mpiaio.file.constants import BRIEF
from mpiaio.file.descriptor import Descriptor, delete
from mpiaio.file.order import (
    AccessOrder,
    PendingRequest,
    UnreadErrors,
    is_within_step,
    launch,
)
from mpiaio.file.shared_state import SharedState
from mpiaio.file.views import WHOLE_FILE
from mpiaio.file.workers import workers

T = TypeVar("T")

Steps = Callable[[], Awaitable[T]]

_DONE: Final[Operation[None]] = finished(None)

open_files: Final[list[OpenFile]] = []  # with the closed ones whose error may be unread


class SharedFloor:
    """Where this rank last saw the shared pointer.

    Only `Seek_shared` and `Set_view` can move the pointer back, and each makes a new floor.
    """

    def __init__(self, etypes: int = 0) -> None:
        self.etypes = etypes


class OpenFile:
    """One rank's state of a file: its mode, view and pointers, and the calls that are pending."""

    def __init__(
        self,
        voter: Voter,
        descriptor: Descriptor,
        amode: int,
        hints: dict[str, str],
        size: int,
    ) -> None:
        self.voter, self.descriptor, self.amode = voter, descriptor, amode
        self.use_hints(hints)
        self.coll = coll = voter.coll
        self.path = descriptor.path
        self.rank, self.members = coll.rank, coll.local
        self.spans_nodes = len({member.node for member in self.members}) > 1
        self.unusable: str | None = None  # the end of an error message, such as "was closed"
        # Once some ranks have closed the file while others made another call, every collective
        # call fails with that mismatch.
        self.partly_closed: ErrorRecord | None = None
        self.view = WHOLE_FILE
        self.atomic = False
        self.has_written_alone = False  # by an independent access, since its last collective call
        self.can_seek = can_seek = not amode & MODE_SEQUENTIAL
        # Whether the mode allows a read, and a write, at an offset or at the individual pointer.
        self.allows_seekable = (
            can_seek and not amode & MODE_WRONLY,
            can_seek and not amode & MODE_RDONLY,
        )
        self.calling = threading.RLock()  # held while a call takes its place in the order

        first = size if amode & MODE_APPEND else 0
        # In etypes. It is an operation after a seek from the end that had to wait for the size.
        self.pointer: int | Operation[int] = first
        context = Context(derive_id(coll.id, "shared state"), self.rank, self.members)
        self.shared = SharedState(context, first)
        # This rank's latest write that needed rank 0: at the shared pointer, or in atomic mode.
        self.last_served_write: Operation[None] | None = None

        self.pending: Fifo[PendingRequest] = Fifo()  # all calls. A collective one awaits its turn.
        self.order = AccessOrder(descriptor.size)
        self.shared_pointer_uses: Fifo[PendingRequest] = Fifo()
        self.shared_floor = SharedFloor(first)
        self.last_shared_move: Operation[Any] = _DONE  # by a collective call
        # Collective calls of one name in a row form a series. This is the collective call before
        # the latest series, which an access in it must wait for even if it does its part alone.
        self.before_series: Operation[Any] = _DONE
        self.last_collective: tuple[str, Operation[Any]] = "Open", _DONE
        self.unread = UnreadErrors(self.path)
        self.split_access: tuple[str, Operation[None]] | None = None  # between _begin and _end
        self._must_delete = self.rank == 0 and bool(amode & MODE_DELETE_ON_CLOSE)

    def use_hints(self, hints: dict[str, str]) -> None:
        self.hints = hints
        # A brief access with gaps needs no aggregator, unless it could outgrow their buffers.
        self.always_aggregates = int(hints["cb_buffer_size"]) < BRIEF

    def require_usable(self) -> None:
        if self.unusable:
            raise errors.MPIError(errors.ERR_FILE, f"{self.path!r} {self.unusable}")

    def require_access(self, writing: bool) -> None:
        if writing and self.amode & MODE_RDONLY:
            raise errors.MPIError(errors.ERR_READ_ONLY, f"{self.path!r} is open with MODE_RDONLY")
        if not writing and self.amode & MODE_WRONLY:
            raise errors.MPIError(errors.ERR_ACCESS, f"{self.path!r} is open with MODE_WRONLY")

    def require_seekable(self) -> None:
        if not self.can_seek:
            detail = f"{self.path!r} is open with MODE_SEQUENTIAL: use the shared pointer"
            raise errors.MPIError(errors.ERR_UNSUPPORTED_OPERATION, detail)

    def require_ready(self) -> None:
        """For a call that may have to wait for the earlier ones."""
        if self.is_interrupted():
            raise self.error_of_reentry()
        if self.unusable:
            self.require_usable()

    def is_interrupted(self) -> bool:
        """Whether a call on the file cannot go on until the code that asks has returned."""
        may_wait = bool(self.pending) or workers.is_locked()
        return may_wait and is_within_step(self.pending, self.order.running().queue)

    def error_of_reentry(self) -> errors.MPIError:
        detail = (
            f"a signal handler or a destructor has interrupted a call on {self.path!r}, and cannot "
            "wait for it: set a flag, and make the call afterwards"
        )
        return errors.MPIError(errors.ERR_PENDING, detail)

    def settled_pointer(self) -> int | Operation[int]:
        """The individual pointer, as an integer if it is known. The caller holds `calling`."""
        pointer = self.pointer
        if not isinstance(pointer, int) and pointer.done and pointer.error is None:
            pointer = self.pointer = pointer.result()
        return pointer

    def start_independent(
        self, request: PendingRequest, steps: Steps[T], blocking: bool
    ) -> Operation[T]:
        """Start a call that `Close`, other collective calls and the exit wait for.

        The caller holds `calling`.
        """
        request.places.append((self.pending, request))
        request.operation = operation = launch(request.run(steps), blocking)
        return operation

    async def delete_if_temporary(self) -> None:
        if self._must_delete:
            self._must_delete = False
            try:
                await delete(self.path)
            except errors.MPIError as error:
                if error.error_class != errors.ERR_NO_SUCH_FILE:
                    raise
