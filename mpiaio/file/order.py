"""Making a rank's calls on a file take effect in the order in which it made them.

Each call is a `PendingRequest`: a coroutine that has a place in some `Fifo`s until it ends.
docs/design/files.md lists the FIFOs of a file.
"""

import itertools
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from types import FrameType
from typing import Any, Final, TypeVar

from mpiaio import errors
from mpiaio._binding import (
    CallerDriven,
    Fifo,
    FileEvent,
    Operation,
    detach_interrupted_call,
    finished,
    start,
)
from mpiaio.file.constants import LARGEST_OFFSET
from mpiaio.file.views import View
from mpiaio.file.workers import SUBMITTING

T = TypeVar("T")

# What a coroutine cleans up after. A signal handler's exception can strike in a step that runs on
# the main thread. GeneratorExit is left out: a coroutine that is garbage-collected, as in a forked
# child, must set nothing going.
FAILURES: Final = Exception, KeyboardInterrupt, SystemExit

_DONE: Final[Operation[None]] = finished(None)


def launch(steps: Coroutine[Any, Any, T], blocking: bool) -> Operation[T]:
    """Take a call's first step. `drive` takes the others of a blocking call."""
    detach_interrupted_call()
    return CallerDriven(steps) if blocking else start(steps)


def end_of(operation: Operation[Any]) -> Operation[Any]:
    """Done when the operation is. It neither fails with it nor counts as reading its result."""
    if operation.done:
        return _DONE
    ended: FileEvent[Any] = FileEvent()
    operation.then(ended.finish)
    return ended


class PendingRequest:
    """One call on a file, or a part of one that runs by itself."""

    is_write = False
    is_written = False  # this rank's own bytes are in the file
    skip_at_exit = False  # the exit does not wait for other ranks to make this call
    all_have_joined = False  # it is collective, and every rank has made the call
    operation: Operation[Any] | None = None  # once the coroutine has had its first step
    nbytes = 0  # of an access

    def __init__(self, unread: "UnreadErrors | None" = None, is_write: bool = False) -> None:
        self.unread = unread  # where its error goes, while that would mean a loss of data
        self.is_write = is_write
        # The FIFOs that it is in, with its entry in each. Those that are listed before it runs,
        # it joins in its first step, which is inside the call.
        self.places: list[tuple[Fifo[Any], object]] = []

    def queue_up(self, fifo: "Fifo[PendingRequest]") -> Operation[None]:
        """Join a FIFO now. The result is done when it is this request's turn."""
        self.places.append((fifo, self))
        fifo.join(self)
        return fifo.turn(self)

    async def run(self, steps: Callable[[], Awaitable[T]]) -> T:
        """Hold the request's places while the steps run."""
        try:
            for fifo, entry in self.places:
                fifo.join(entry)
            result = await steps()
            self._leave()  # inside the `try`, so that an interrupt in it makes it run again
        except FAILURES as error:
            # An interrupt in the first step is raised by the call itself, so it is never unread.
            # One that comes after the last write has lost nothing.
            if isinstance(error, Exception) or not (self.operation is None or self.is_written):
                self.record(error)
            self._leave()
            raise
        return result

    def _leave(self) -> None:
        for fifo, entry in reversed(self.places):
            fifo.leave(entry)
        self.places = []

    def record(self, error: BaseException) -> None:
        if self.unread is not None:
            self.unread.add(self, error)

    def excuse(self, error: BaseException) -> None:
        """For a call that has done this rank's part: a peer's end loses none of its data."""
        if is_peer_failure(error):
            self.unread = None

    def show_count(self) -> None:
        """Put `nbytes` into the operation's status.

        The caller does this when it has the operation, and the coroutine when it has the count.
        Either may come first, since the coroutine goes on on another thread.
        """
        if self.operation is not None and self.nbytes:
            self.operation.nbytes = self.nbytes


_RUN: Final = PendingRequest.run.__code__


def is_within_step(*fifos: "Fifo[PendingRequest]") -> bool:
    """Whether this thread is within a step of a request that has a place in one of the FIFOs.

    Python may run a signal handler or a destructor there. That finds the step on its own stack.
    A job that is on its way to a worker counts too, whichever request it belongs to.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code is _RUN and any(fifo in fifos for fifo, _ in frame.f_locals["self"].places):
            return True
        if id(code) in SUBMITTING:
            return True
        frame = frame.f_back
    return False


class BriefAccess(PendingRequest):
    """The entry in a file's `pending` of an access that runs in compiled code, without steps."""

    __init__ = object.__init__  # `access_briefly` must run no Python, and so no signal handler


def is_peer_failure(error: BaseException | None) -> bool:
    return isinstance(error, errors.ProcessFailed | errors.Revoked)


class UnreadErrors:
    """The errors of a file's failed writes, until the program reads them or they are reported."""

    PREFIX: Final = "a write that nobody waited for failed: "

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._failed: deque[tuple[PendingRequest, BaseException]] = deque()

    def add(self, request: PendingRequest, error: BaseException) -> None:
        with self._lock:
            # An error's traceback holds the program's buffer, so those that were read must go.
            while self._failed and not _is_unread(self._failed[0][0]):
                self._failed.popleft()
            self._failed.append((request, error))

    def take(self) -> list[errors.MPIError]:
        with self._lock:
            failed, self._failed = self._failed, deque()
        return [self._report(error) for request, error in failed if _is_unread(request)]

    def raise_first(self) -> None:
        for error in self.take():
            raise error

    def _report(self, error: BaseException) -> errors.MPIError:
        if not isinstance(error, errors.MPIError):
            error = errors.MPIError(errors.ERR_IO, f"cannot write {self._path!r}: {error!r}")
        detail = self.PREFIX + error.detail.removeprefix(self.PREFIX)
        return errors.MPIError(error.error_class, detail)


def _is_unread(request: PendingRequest) -> bool:
    return request.operation is None or not request.operation.consumed


class FileExtent:
    """The bytes of the file that one call reads or writes."""

    _numbers = itertools.count()

    def __init__(
        self, view: View, offset: Operation[int], nbytes: int, writing: bool, floor: int = 0
    ) -> None:
        self.number = next(self._numbers)  # in the order of the calls
        self.view, self.nbytes, self.writing = view, nbytes, writing
        # In etypes. While a pointer's position is still unknown, it is at least `floor`.
        self.offset, self._floor = offset, floor
        # Starts this rank's part of a collective access as an independent one. It is None for
        # other accesses, and once that part has begun in either way.
        self.start_alone: Callable[[], object] | None = None
        # Writes that were called later and went first. This write must leave their bytes.
        self.overtakers: list[FileExtent] = []
        self._final_span: tuple[int, int] | None = None  # kept, since each later call asks for it

    def span(self) -> tuple[int, int]:
        """The positions between which its bytes lie, for all that is known."""
        if self._final_span is not None:
            return self._final_span
        is_placed = self.offset.done and self.offset.error is None
        etypes = self.offset.result() if is_placed else self._floor
        try:
            low, high = self.view.span(etypes * self.view.etype_size, self.nbytes)
        except errors.MPIError:  # the call will fail, and touch nothing
            return 0, 0
        if self.nbytes and not is_placed:
            return low, LARGEST_OFFSET
        self._final_span = low, high
        return low, high

    def overlaps(self, other: "FileExtent") -> bool:
        (low, high), (other_low, other_high) = self.span(), other.span()
        return low < other_high and other_low < high

    def go_alone(self) -> None:
        if (start_alone := self.start_alone) is not None:
            start_alone()


class AccessOrder:
    """The order of a rank's accesses, from one change of the file's size to the next.

    Accesses that need no other rank's program run one at a time, in `queue`. The others are
    `deferred`, and hold up only the calls that they conflict with. They are the collective
    accesses, those at a shared pointer that a collective call has yet to move, and those that
    conflict with any of these. An access stops being deferred when it joins the queue, or ends.
    """

    def __init__(self, measure: Callable[[], Awaitable[int]]) -> None:
        self.queue: Fifo[PendingRequest] = Fifo()
        self.deferred: Fifo[FileExtent] = Fifo()
        self._measure = measure
        # The change of size that it follows and the order before that, until the change has ended.
        self._follows: tuple[Operation[None], AccessOrder] | None = None

    def follow(self, resize: Operation[None], previous: "AccessOrder") -> None:
        """Take over from the order before a change of size, which heads this order's queue."""
        self._follows = resize, previous
        resize.then(lambda _: setattr(self, "_follows", None))

    def running(self) -> "AccessOrder":
        """The latest order whose queue does not wait for a change of size, and so for the peers."""
        order = self
        while (follows := order._follows) and not follows[0].done:
            order = follows[1]
        return order

    def drained(self) -> Operation[None]:
        """Done when the accesses that are in the queue now have ended."""
        last = PendingRequest()
        return start(last.run(lambda: last.queue_up(self.queue)))

    async def turn(self, request: PendingRequest, extent: FileExtent) -> None:
        """Wait for the deferred accesses that it conflicts with, and then in the queue."""
        request.places.append((self.deferred, extent))
        self.deferred.join(extent)
        await self.turn_of_deferred(request, extent)

    async def turn_of_deferred(self, request: PendingRequest, later: FileExtent) -> None:
        """Like `turn`, for an access that is among the deferred ones already."""
        await later.offset
        overtaken = []
        for earlier in self.deferred.entries():
            if earlier.number >= later.number:
                break
            if earlier.writing and later.writing and not earlier.offset.done:
                overtaken += [earlier] if earlier.overlaps(later) else []
            elif earlier in self.deferred and await self._conflict(request, earlier, later):
                await self._let_go_first(earlier)
        # A write need not wait to learn where an earlier write goes, since the earlier one can
        # leave the later one's bytes out. It is told so only now, because a read between the two
        # would have needed those bytes. If it has found its offset meanwhile, such a read may be
        # queued behind it and yet to run, or it may have begun untold: then it goes first.
        for earlier in overtaken:
            if not earlier.offset.done:
                earlier.overtakers.append(later)
            if earlier.offset.done and earlier.overlaps(later):
                await self._let_go_first(earlier)
        turn = request.queue_up(self.queue)
        self.deferred.leave(later)
        await turn

    async def _conflict(self, request: PendingRequest, one: FileExtent, other: FileExtent) -> bool:
        if not (one.nbytes and other.nbytes and (one.writing or other.writing)):
            return False
        if one.overlaps(other):
            return True
        if one.writing and other.writing:
            return False
        # A write beyond a read lengthens the read, if the file ends before the read does.
        write, read = (one, other) if one.writing else (other, one)
        end = read.span()[1]
        if write.span()[0] < end:
            return False
        await request.queue_up(self.queue)
        size = await self._measure()
        self.queue.leave(request)
        return size < end

    def _let_go_first(self, earlier: FileExtent) -> Operation[None]:
        """Done when a deferred access has joined the queue, or ended."""
        # The peers of a collective access may join it only after the later call has ended, so the
        # rank does its part alone. That part needs the same of the accesses that it overlaps. They
        # start here, the oldest first, since a long chain of them would overflow the stack.
        if earlier.start_alone is not None:
            chain, (low, high), writing = [earlier], earlier.span(), earlier.writing
            for other in reversed(self.deferred.entries()):
                if other.number < earlier.number and (writing or other.writing):
                    other_low, other_high = other.span()
                    if other.start_alone is not None and other_low < high and low < other_high:
                        chain.append(other)
                        low, high, writing = min(low, other_low), max(high, other_high), True
            for extent in reversed(chain):
                extent.go_alone()
        return self.deferred.departure(earlier)

    def write_alone(self) -> None:
        """Queue this rank's parts of the collective writes that other ranks have yet to join."""
        for extent in self.deferred.entries():
            if extent.writing:
                extent.go_alone()
