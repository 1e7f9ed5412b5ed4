"""Keeping composites in the order of their calls."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mpiaio.engine import background
from mpiaio.engine.operation import Operation, finished, start

T = TypeVar("T")


class Turns:
    """A queue. `last` is done when all who have joined it so far are."""

    __slots__ = ("last",)

    def __init__(self) -> None:
        self.last: Operation[None] = finished(None)

    def take(self) -> tuple[Operation[None], Operation[None]]:
        """What to wait for, and what to finish afterwards."""
        own: Operation[None] = Operation()
        before, self.last = self.last, own  # no other thread runs within this statement
        return before, own

    def run(self, steps: Callable[[], Awaitable[T]]) -> Operation[T]:
        """Run a composite when the earlier ones have ended."""
        before, own = self.take()

        async def in_turn() -> T:
            await before
            return await steps()

        operation = start(in_turn())
        operation.then(lambda _: own.finish())
        return operation

    def add(self, operation: Operation[Any]) -> None:
        """Make later ones wait for something that runs anyway."""
        before, own = self.take()
        operation.then(lambda _: before.then(lambda _: own.finish()))


def ended_within(seconds: float, operation: Operation[Any]) -> Operation[None]:
    """Done when the operation is, or when the time is up."""
    ended: Operation[None] = Operation()
    timer = background.call_later(seconds, ended.finish)
    operation.then(lambda _: ended.finish())
    ended.then(lambda _: timer.cancel())
    return ended
