"""The messages between a pool's owner and a worker.

A worker has one task at a time, and gets the next only when its answer has come. So an answer
needs no id, and cannot reach another task's future.
"""

import pickle
import traceback
from typing import Any, Final

from mpiaio._binding import BufferDescriptor, Encoder
from mpiaio.datatypes import serializer
from mpiaio.futures import pickling

# The tags, and what their messages hold. From the owner:
TASK: Final = 0  # a function, its arguments and its keywords; or nothing, for the worker to leave
CANCEL: Final = 1  # how many tasks the worker has been sent, with the one to stop
# From a worker, in this order for each task:
STARTED: Final = 2  # nothing; without it, the worker's death is not the task's
ANSWER: Final = 3  # one of the outcomes below, and its value

RETURNED: Final = 0
RAISED: Final = 1  # see `describe_error`
STOPPED: Final = 2  # by a cancellation; the value tells whether that interrupted a function

_idle_encoders: list[Encoder] = []


def encode(message: object, snapshot: bool) -> BufferDescriptor:
    """Large arrays go out of band. Unless it is a snapshot, the payload points into them."""
    try:
        encoder = _idle_encoders.pop()
    except IndexError:
        encoder = Encoder(pickling.Pickler)
    payload = encoder.encode(message, snapshot)
    _idle_encoders.append(encoder)
    return payload


def decode(payload: BufferDescriptor) -> Any:
    view = memoryview(payload)
    return serializer.unframe(view) if serializer.is_framed(view) else pickle.loads(view)


class RemoteTraceback(Exception):
    """The cause of a task's exception. Its text is the traceback in the worker."""


def describe_error(error: BaseException) -> tuple[bytes | None, str]:
    """The exception's pickle, if it has one, and its traceback, which arrives in any case."""
    text = "".join(traceback.format_exception(error))
    try:
        return pickling.dumps(error), text
    except Exception:
        return None, text


def error_from(pickled: bytes | None, text: str) -> BaseException:
    try:
        error: BaseException = pickle.loads(pickled or b"")
    except Exception:
        last_line = text.strip().rpartition("\n")[2]
        error = RuntimeError(f"the task raised an exception that cannot be pickled: {last_line}")
    if isinstance(error, StopIteration):  # an asyncio future refuses it, and would stay pending
        error = RuntimeError("the task raised StopIteration")
    error.__cause__ = RemoteTraceback(f"\n{text.rstrip()}")
    return error
