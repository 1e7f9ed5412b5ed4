from collections.abc import Callable, Generator
from contextvars import Context
from types import FrameType
from typing import Any

# Each `caller` is a frame that `asyncio_caller` gave.

def add_callback(request: object, callback: Callable[[Any], object], context: Context) -> None:
    """`request.add_done_callback`, which gives a gather its relay."""

def hold(request: object, caller: FrameType) -> bool:
    """If the caller reads the request for a future of asyncio's own, hold the result for that."""

def needs_callback(request: object, caller: FrameType) -> bool:
    """Whether a complete request must tell the caller that it is not done, to get a callback.

    `shield` would return a done request as it is, unprotected. From Python 3.12 on, `gather` would
    read it within its own call.
    """

def await_for_task(request: object, caller: FrameType) -> Generator[Any, None, Any] | None:
    """From Python 3.12 on, `wait_for` awaits the request. If it is a task's whole coroutine, this
    gives an iterator that awaits it through a gather, and so through a relay."""

def note_cancelled_child(caller: FrameType) -> None:
    """A request was cancelled after `gather` had counted it as done, and `gather` is putting a
    `CancelledError` among its results. Unless the program asked for errors there, make it raise."""
