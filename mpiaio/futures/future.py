"""A task's future, and the error of a task whose worker has died."""

import concurrent.futures
import sys
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar

T = TypeVar("T")


class WorkerDied(RuntimeError):
    """The process that ran a task has died. The pool goes on."""


class Future(concurrent.futures.Future[T]):
    """A `concurrent.futures.Future` that can be awaited, and cancelled while its task runs."""

    # The base class's state stays "pending" while the task runs, since it refuses to cancel others.
    _is_running = False
    _on_cancel: Callable[[], object] | None = None

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def running(self) -> bool:
        """Return whether a worker has the task."""
        return self._is_running and not self.done()

    def cancel(self) -> bool:
        """Cancel the task, and stop it if it runs. Return False if it has ended already."""
        if not super().cancel():
            return False
        with self._condition:
            on_cancel, self._on_cancel = self._on_cancel, None
        if on_cancel is not None:
            on_cancel()
            self.set_running_or_notify_cancel()  # for `wait` and `as_completed`
        return True

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        """Call `fn(future)` once it is done, mostly in the pool's thread, which it holds up."""
        # `asyncio.wait` takes any awaitable that has this method, and expects to be called back in
        # its loop. From another thread, the callback would leave the loop asleep.
        if getattr(fn, "__module__", None) == "asyncio.tasks":
            fn = _OnLoop(fn)
        super().add_done_callback(fn)  # type: ignore[arg-type]

    def remove_done_callback(self, fn: Callable[[Self], object]) -> int:
        """Remove a callback that has yet to run, and return how many times it had been added."""
        with self._condition:
            added: list[Any] = self._done_callbacks  # type: ignore[has-type]
            self._done_callbacks = [each for each in added if each != fn]
            return len(added) - len(self._done_callbacks)


class _OnLoop:
    def __init__(self, callback: Callable[[Any], object]) -> None:
        self._callback, self._loop = callback, sys.modules["asyncio"].get_running_loop()

    def __call__(self, future: object) -> None:
        self._loop.call_soon_threadsafe(self._callback, future)

    def __eq__(self, other: object) -> bool:
        return self._callback == other
