"""Ctrl-C for a blocking call inside `asyncio.run`, whose handler only cancels the main task."""

import sys
from _signal import SIGINT, getsignal  # type: ignore[import-not-found]  # `signal` wraps it slowly
from threading import get_ident, main_thread
from typing import Any


class InterruptWatch:
    """Raises KeyboardInterrupt for a Ctrl-C that the waiting task has not been told of."""

    __slots__ = ("_runner", "_seen")

    def __init__(self) -> None:
        # asyncio.Runner installs functools.partial(self._on_sigint, main_task=task).
        handler = getsignal(SIGINT)
        runner: Any = getattr(getattr(handler, "func", None), "__self__", None)
        if not hasattr(runner, "_interrupt_count") or get_ident() != main_thread().ident:
            runner = None
        self._runner = runner
        self._seen = 0
        if runner is not None and runner._interrupt_count:
            # Clean-up code may block after the cancellation has reached it.
            task = sys.modules["asyncio"].current_task(runner.get_loop())
            waiter = handler.keywords["main_task"]._fut_waiter
            undelivered = (task and task._must_cancel) or (waiter is not None and waiter.done())
            if not undelivered or hasattr(runner, "_mpiaio_interrupted"):
                self._seen = runner._interrupt_count

    def check(self) -> None:
        if self._runner is not None and self._runner._interrupt_count > self._seen:
            self._runner._mpiaio_interrupted = True
            raise KeyboardInterrupt
