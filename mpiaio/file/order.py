"""Making a rank's calls on a file take effect in the order in which it made them."""

import itertools
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from mpiaio import errors
from mpiaio.engine import background
from mpiaio.engine.operation import Operation, finished, start
from mpiaio.file.constants import LARGEST_OFFSET
from mpiaio.file.views import View

T = TypeVar("T")

# Not GeneratorExit: a composite that is collected, as in a forked child, must set nothing going.
FAILURES = Exception, KeyboardInterrupt, SystemExit


class Turns:
    """A queue. `last` is done when all who have joined it so far are."""

    __slots__ = ("last",)

    def __init__(self) -> None:
        self.last: Operation[None] = finished(None)

    def run(self, steps: Callable[[], Awaitable[T]]) -> Operation[T]:
        """Run a composite when the earlier ones have ended."""

        async def in_turn() -> T:
            own: Operation[None] = Operation()
            try:  # wherever a Ctrl-C strikes, a turn that was taken ends
                before, self.last = self.last, own  # no other thread runs within this statement
                await before
                result = await steps()
            except FAILURES:
                own.finish()
                raise
            own.finish()
            return result

        return start(in_turn())

    def add(self, operation: Operation[Any]) -> None:
        """Make later ones wait for something that runs anyway."""
        self.run(partial(end_of, operation))


class Footprint:
    """The bytes of the file that one call reads or writes, and how far the call has come."""

    _numbers = itertools.count()

    def __init__(
        self, view: View, place: Operation[int], nbytes: int, writing: bool, floor: int = 0
    ) -> None:
        self.number = next(self._numbers)
        self.view, self.nbytes, self.writing = view, nbytes, writing
        # In etypes. While a pointer's position is still unknown, it is at least `floor`.
        self.place, self._floor = place, floor
        # Done once a call that joins the queue comes after this one: it is queued, or has ended.
        self.queued: Operation[None] = Operation()
        # For a collective access. True: a later call needs this rank's part, so the rank does it
        # independently. False: too late for that. The first verdict counts, from any thread.
        self.goes_alone: Operation[bool] = Operation()
        # Writes that were called later and went first. This write must leave their bytes.
        self.overtakers: list[Footprint] = []
        self._final_span: tuple[int, int] | None = None  # each later call asks for it

    def span(self) -> tuple[int, int]:
        """The positions between which its bytes lie, for all that is known."""
        if self._final_span is not None:
            return self._final_span
        is_placed = self.place.done and self.place.error is None
        etypes = self.place.result() if is_placed else self._floor
        try:
            low, high = self.view.span(etypes * self.view.etype_size, self.nbytes)
        except errors.MPIError:  # the call will fail, and touch nothing
            return 0, 0
        if self.nbytes and not is_placed:
            return low, LARGEST_OFFSET
        self._final_span = low, high
        return low, high

    def overlaps(self, other: "Footprint") -> bool:
        (low, high), (other_low, other_high) = self.span(), other.span()
        return low < other_high and other_low < high


class AccessOrder:
    """The order of a rank's accesses, from one change of the file's size to the next.

    Accesses that need no other rank's program run one at a time, in a queue. The others stay out
    of it, so that they hold up only the calls that they conflict with. They are the collective
    accesses, those at a shared pointer that a collective call has yet to move, and those that
    conflict with any of these.
    """

    def __init__(self, measure: Callable[[], Awaitable[int]]) -> None:
        self.queue = Turns()
        # The change of size that it follows and the order before that, until the change has ended.
        self._follows: tuple[Operation[None], AccessOrder] | None = None
        self._measure = measure
        self._unqueued: dict[Operation[None], Footprint] = {}  # by `queued`, oldest first

    def after(self, resize: Operation[None]) -> "AccessOrder":
        """The order of the accesses that are called after a change of size."""
        following = AccessOrder(self._measure)
        following._follows = resize, self
        resize.then(lambda _: setattr(following, "_follows", None))
        following.queue.add(resize)
        return following

    def running(self) -> "AccessOrder":
        """The latest order whose queue does not wait for a change of size, and so for the peers."""
        order = self
        while (follows := order._follows) and not follows[0].done:
            order = follows[1]
        return order

    def run(
        self, own: Callable[[], Footprint], steps: Callable[[], Awaitable[T]], held_up: bool = False
    ) -> Operation[T]:
        """Start an independent call. It is `held_up` if its place depends on a collective call."""
        if not self._unqueued and not held_up:
            return self.queue.run(steps)
        footprint = own()
        return self.add(footprint, start(self.in_order(footprint, steps)))

    def add(self, footprint: Footprint, operation: Operation[T]) -> Operation[T]:
        """Make later calls heed one that has just started outside the queue."""
        operation.then(footprint.queued.finish)
        self._unqueued[footprint.queued] = footprint
        footprint.queued.then(self._unqueued.pop)
        return operation

    async def in_order(self, later: Footprint, steps: Callable[[], Awaitable[T]]) -> T:
        """Queue some steps behind the earlier calls that they conflict with."""
        await later.place
        overtaken = []
        for earlier in list(self._unqueued.values()):
            if earlier.number >= later.number:
                break
            if earlier.writing and later.writing and not earlier.place.done:
                overtaken += [earlier] if earlier.overlaps(later) else []
            elif not earlier.queued.done and await self._conflict(earlier, later):
                await _let_go_first(earlier)
        # A write need not wait to learn where an earlier write goes: that one can leave its bytes
        # out. But only from here on, since a read between the two would have needed them. And not
        # if it has found its place meanwhile: such a read may be queued behind it, and yet to run.
        for earlier in overtaken:
            if not earlier.place.done:
                earlier.overtakers.append(later)
            if earlier.place.done and earlier.overlaps(later):  # it may have begun without knowing
                await _let_go_first(earlier)
        turn = self.queue.run(steps)
        later.queued.finish()
        return await turn

    async def _conflict(self, one: Footprint, other: Footprint) -> bool:
        if not (one.nbytes and other.nbytes and (one.writing or other.writing)):
            return False
        if one.overlaps(other):
            return True
        if one.writing and other.writing:
            return False
        # A write beyond a read lengthens the read, if the file ends before the read does.
        write, read = (one, other) if one.writing else (other, one)
        end = read.span()[1]
        return write.span()[0] >= end and await self.queue.run(self._measure) < end

    def write_alone(self) -> None:
        """Queue this rank's parts of the collective writes that other ranks have yet to join."""
        for footprint in list(self._unqueued.values()):
            if footprint.writing:
                footprint.goes_alone.finish(True)


async def _let_go_first(earlier: Footprint) -> None:
    earlier.goes_alone.finish(True)  # its peers may join it only after the later call has ended
    await earlier.queued


def end_of(operation: Operation[Any]) -> Operation[None]:
    """Done when the operation is. It neither fails with it nor counts as reading its result."""
    ended: Operation[None] = Operation()
    operation.then(ended.finish)  # compiled, so no Ctrl-C can strike in it
    return ended


def ended_within(seconds: float, operation: Operation[Any]) -> Operation[None]:
    """Done when the operation is, or when the time is up."""
    ended = end_of(operation)
    timer = background.call_later(seconds, ended.finish)
    ended.then(lambda _: timer.cancel())
    return ended
