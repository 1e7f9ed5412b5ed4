"""Keeping composites in the order of their calls."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from mpiaio.engine import background
from mpiaio.engine.operation import Operation, finished, start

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
        self.run(partial(_end_of, operation))


def _end_of(operation: Operation[Any]) -> Operation[None]:
    """Done when the operation is. It neither fails with it nor counts as reading its result."""
    ended: Operation[None] = Operation()
    operation.then(ended.finish)  # compiled, so no Ctrl-C can strike in it
    return ended


def ended_within(seconds: float, operation: Operation[Any]) -> Operation[None]:
    """Done when the operation is, or when the time is up."""
    ended = _end_of(operation)
    timer = background.call_later(seconds, ended.finish)
    ended.then(lambda _: timer.cancel())
    return ended
