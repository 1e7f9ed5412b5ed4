"""What one rank knows of an open file, and the order of the calls on it."""

import contextlib
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from mpiaio import errors
from mpiaio.constants import (
    MODE_APPEND,
    MODE_DELETE_ON_CLOSE,
    MODE_RDONLY,
    MODE_SEQUENTIAL,
    MODE_WRONLY,
)
from mpiaio.engine.channel import Channel
from mpiaio.engine.context_ids import derive_id
from mpiaio.engine.operation import Operation, finished, start
from mpiaio.file.descriptor import Descriptor, delete
from mpiaio.file.keeper import Keeper, KeeperClient
from mpiaio.file.meeting import Council, Meeting
from mpiaio.file.order import AccessOrder, Turns
from mpiaio.file.views import WHOLE_FILE

T = TypeVar("T")

Steps = Callable[[Meeting], Awaitable[T]]

UNSEEN_FAILURE = "a write that nobody waited for failed: "


class Flight:
    """What `Sync`, `Close` and the exit need to know of a call that has not ended."""

    def __init__(self, is_write: bool = False, must_succeed: bool = False) -> None:
        self.is_write = is_write
        self.must_succeed = is_write or must_succeed  # or the program must hear of it
        self.meeting: Meeting | None = None
        self.is_written = False  # this rank's own bytes are in the file
        self.is_abandoned = False  # the exit does not wait for other ranks to make this call

    def excuse(self, error: BaseException) -> None:
        """For a call that has done this rank's part: a peer's end loses none of its data."""
        if is_peer_failure(error):
            self.must_succeed = False


def is_peer_failure(error: BaseException) -> bool:
    return isinstance(error, errors.MPIError) and error.error_class == errors.ERR_PROC_FAILED


class SharedFloor:
    """Where this rank last saw the shared pointer.

    Only `Seek_shared` and `Set_view` can move the pointer back, and each makes a new floor.
    """

    def __init__(self, etypes: int = 0) -> None:
        self.etypes = etypes


class OpenFile:
    def __init__(
        self, council: Council, descriptor: Descriptor, amode: int, hints: dict[str, str], size: int
    ) -> None:
        self.council, self.descriptor, self.amode, self.hints = council, descriptor, amode, hints
        self.path = descriptor.path
        self.rank, self.members = council.channel.rank, council.channel.peers
        self.spans_nodes = len({member.node for member in self.members}) > 1
        self.unusable: str | None = None  # why, once it is
        self.view = WHOLE_FILE
        self.atomic = False
        self.calling = threading.RLock()  # held while a call takes its place

        first = size if amode & MODE_APPEND else 0
        # In etypes. It is pending only while a seek from the end waits for the file's size.
        self.pointer: Operation[int] = finished(first)
        channel = Channel(derive_id(council.channel.id, "keeper"), self.rank, self.members)
        self.keeper = Keeper(channel, first) if self.rank == 0 else None
        self.keeper_client = KeeperClient(channel)
        self.last_keeper_write: Operation[None] | None = None  # a shared or an atomic one

        self.all_calls = Turns()  # a collective call begins when all earlier calls have ended
        self.order = AccessOrder(descriptor.size)
        self.shared_turns = Turns()  # uses of the shared pointer
        self.shared_floor = SharedFloor(first)
        self.last_shared_move: Operation[Any] = finished(None)  # by a collective call
        # A series is some collective calls of one kind in a row. This is the call before it.
        self.before_series: Operation[Any] = finished(None)
        self._last_collective: tuple[str, Operation[Any]] = "Open", finished(None)
        self.flights: dict[Operation[Any], Flight] = {}  # oldest first
        self._failed: deque[Operation[Any]] = deque()  # of those that had to succeed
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

    def track(self, operation: Operation[T], flight: Flight | None = None) -> Operation[T]:
        """Make `Close`, the other collective calls and the exit wait for an operation."""
        self.flights[operation] = flight or Flight()
        operation.then(self._land)
        self.all_calls.add(operation)
        return operation

    def _land(self, operation: Operation[Any]) -> None:
        if operation.error is not None and self.flights[operation].must_succeed:
            with contextlib.suppress(IndexError):
                while self._failed[0].consumed:  # its traceback holds the program's buffer
                    self._failed.popleft()
            self._failed.append(operation)
        del self.flights[operation]

    def raise_unseen_failure(self) -> None:
        """Raise, once, the error of a write whose result the program has not looked at."""
        for error in self.take_unseen_failures():
            raise error

    def take_unseen_failures(self) -> Iterator[errors.MPIError]:
        landing = [call for call, flight in self.flights.copy().items() if flight.must_succeed]
        failed, self._failed = self._failed, deque()
        for operation in [*failed, *landing]:
            if (error := operation.error) is None or operation.consumed:
                continue
            if not isinstance(error, errors.MPIError):
                error = errors.MPIError(errors.ERR_IO, f"cannot write {self.path!r}: {error!r}")
            detail = UNSEEN_FAILURE + error.detail.removeprefix(UNSEEN_FAILURE)
            yield errors.MPIError(error.error_class, detail)

    async def delete_if_temporary(self) -> None:
        if self._must_delete:
            self._must_delete = False
            try:
                await delete(self.path)
            except errors.MPIError as error:
                if error.error_class != errors.ERR_NO_SUCH_FILE:
                    raise

    def collective(
        self,
        call: str,
        prepare: Callable[[], Steps[T]],
        moves_shared_pointer: bool = False,
        flight: Flight | None = None,
    ) -> Operation[T]:
        """Start a collective call, and track it.

        `prepare` checks the arguments, does what takes effect at the call, and gives the steps. If
        it raises, so does this, at once; and the other ranks hear of it.
        """
        flight = flight or Flight()
        with self.calling:
            operation = self.start_collective(call, prepare, moves_shared_pointer, flight)
            return self.track(operation, flight)

    def start_collective(
        self, call: str, prepare: Callable[[], Steps[T]], moves_shared_pointer: bool, flight: Flight
    ) -> Operation[T]:
        """Like `collective`, for a caller who holds `calling`, and tracks the outcome."""
        meeting, earlier = Meeting(self.council, call), self.all_calls.last
        flight.meeting = meeting
        if call != self._last_collective[0]:
            self.before_series = self._last_collective[1]
        try:
            steps = prepare()
        except Exception as error:
            flight.is_write = flight.must_succeed = False  # the program hears of it now
            flight.is_abandoned = True
            self.track(start(_after(earlier, partial(meeting.fail, error))), flight)
            raise
        operation = start(_after(earlier, partial(meeting.hold, steps)))
        self._last_collective = call, operation
        if moves_shared_pointer:
            self.last_shared_move = operation
            self.shared_turns.add(operation)
        return operation


async def _after(earlier: Operation[None], steps: Callable[[], Awaitable[T]]) -> T:
    await earlier
    return await steps()
