"""The private uvloop, for library code that is written for asyncio. It starts on first use."""

import os
import threading
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from mpiaio._binding import Operation
from mpiaio.engine import control_thread
from mpiaio.late_import import prepare_for_uvloop

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_lock = threading.Lock()
_loop: "asyncio.AbstractEventLoop | None" = None
_tasks: "set[asyncio.Task[None]]" = set()  # a loop keeps only weak references


def private_loop() -> "asyncio.AbstractEventLoop":
    global _loop
    with _lock:
        if _loop is None:
            prepare_for_uvloop()
            import uvloop

            _loop = uvloop.new_event_loop()
            control_thread.start_thread("loop", _loop.run_forever)
        return _loop


def submit(coroutine: Coroutine[Any, Any, T]) -> Operation[T]:
    """Run an asyncio coroutine there. Coroutines start in the order of these calls."""
    outcome: Operation[T] = Operation()
    loop = private_loop()

    async def run() -> None:
        try:
            value = await coroutine
        except BaseException as error:
            outcome.fail(error)
        else:
            outcome.finish(value)

    def begin() -> None:
        task = loop.create_task(run())
        for holder in _tasks, control_thread.pending_work:
            holder.add(task)
            task.add_done_callback(holder.discard)

    loop.call_soon_threadsafe(begin)
    return outcome


def _forget_in_child() -> None:
    global _lock, _loop
    _lock, _loop = threading.Lock(), None


os.register_at_fork(after_in_child=_forget_in_child)
