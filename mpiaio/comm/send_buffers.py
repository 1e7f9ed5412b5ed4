"""Buffered sends. An attached buffer sets how much may be in flight; the copies lie elsewhere."""

import threading
from typing import TYPE_CHECKING, Any

from mpiaio import errors
from mpiaio._binding import (
    BufferDescriptor,
    Operation,
    Request,
    block,
    finished,
    poll,
    request_of,
    start,
)
from mpiaio.comm.state import CommState
from mpiaio.constants import BSEND_OVERHEAD, PROC_NULL
from mpiaio.datatypes.memory import buffer
from mpiaio.datatypes.sentinels import BUFFER_AUTOMATIC

if TYPE_CHECKING:
    from mpiaio.datatypes.specs import Buffer


class SendBuffer:
    """An attached buffer: the room that is left in it, and the sends that take up the rest."""

    def __init__(self, buf: "Buffer | None") -> None:
        automatic = buf is None or buf is BUFFER_AUTOMATIC
        self.buffer: Any = BUFFER_AUTOMATIC if automatic else buf
        self._room = float("inf") if automatic else buffer.frombuffer(self.buffer).nbytes
        self._sends: dict[Operation[None], int] = {}  # and the room that each takes
        self._lock = threading.Lock()
        self._failure: BaseException | None = None

    def send(self, state: CommState, desc: BufferDescriptor, dest: int, tag: int) -> None:
        size = desc.nbytes + BSEND_OVERHEAD
        if size > self._room:
            poll()
            for send in [send for send in list(self._sends) if send.done]:
                self._sent(send)  # the control thread may not have got to it yet
        if size > self._room:
            detail = f"a buffered send needs {size} bytes, and the attached buffer has {self._room}"
            raise errors.MPIError(errors.ERR_BUFFER, f"{detail} free")
        send = state.context.send(desc.snapshot(), dest, tag)
        if send.done:
            send.result()
            return
        with self._lock:
            self._room -= size
            self._sends[send] = size
        send.then(self._sent)

    def _sent(self, send: Operation[None]) -> None:
        with self._lock:
            if send.error is not None and send in self._sends:
                self._failure = send.error
            self._room += self._sends.pop(send, 0)

    async def flush(self) -> None:
        for send in list(self._sends):
            await send
        with self._lock:
            failure, self._failure = self._failure, None
        if failure is not None:
            raise failure


class _Process:
    """Holds the buffer of `MPI.Attach_buffer`, as a state holds a communicator's or session's."""

    send_buffer: SendBuffer | None = None


def send_buffered(state: CommState, desc: BufferDescriptor, dest: int, tag: int) -> Operation[None]:
    state.context.validate(dest, tag, False)
    if dest != PROC_NULL:
        owners = state, state.session, _Process
        attached = next((o.send_buffer for o in owners if o and o.send_buffer), None)
        if attached is None:
            detail = "a buffered send needs Attach_buffer first; BUFFER_AUTOMATIC sets no limit"
            raise errors.MPIError(errors.ERR_BUFFER, detail)
        attached.send(state, desc, dest, tag)
    return finished(None)


def _attach(owner: Any, buf: "Buffer | None") -> None:
    if owner.send_buffer is not None:
        raise errors.MPIError(errors.ERR_BUFFER, "a buffer is attached already")
    owner.send_buffer = SendBuffer(buf)


def _flush(owner: Any) -> Operation[None]:
    return start(owner.send_buffer.flush()) if owner.send_buffer else finished(None)


def _detach(owner: Any) -> "Operation[Buffer | None]":
    attached, owner.send_buffer = owner.send_buffer, None

    async def emptied() -> Any:
        await attached.flush()
        return attached.buffer

    return start(emptied()) if attached else finished(None)


def Attach_buffer(buf: "Buffer | None") -> None:
    """Allow buffered sends, up to the buffer's size at a time; `BUFFER_AUTOMATIC` sets no limit.

    Each message counts its size and `BSEND_OVERHEAD`.

    Raises:
        Exception: `ERR_BUFFER` if one is attached already.
    """
    _attach(_Process, buf)


def Detach_buffer() -> "Buffer | None":
    """Wait until the buffered sends have gone, and return the buffer that was attached."""
    return block(_detach(_Process))


def Idetach_buffer() -> "Request[Buffer | None]":
    """Start `Detach_buffer`."""
    return request_of(_detach(_Process))


def Flush_buffer() -> None:
    """Wait until the buffered sends have gone."""
    block(_flush(_Process))


def Iflush_buffer() -> Request[None]:
    """Start `Flush_buffer`."""
    return request_of(_flush(_Process))


class BufferAttachment:
    """The same calls for one communicator or session, whose buffer comes before the process's."""

    __slots__ = ()

    if TYPE_CHECKING:

        def _live(self) -> Any: ...

    def Attach_buffer(self, buf: "Buffer | None") -> None:
        """Like `MPI.Attach_buffer`, for this object's buffered sends alone."""
        _attach(self._live(), buf)

    def Detach_buffer(self) -> "Buffer | None":
        """Wait until its buffered sends have gone, and return the buffer that was attached."""
        return block(_detach(self._live()))

    def Idetach_buffer(self) -> "Request[Buffer | None]":
        """Start `Detach_buffer`."""
        return request_of(_detach(self._live()))

    def Flush_buffer(self) -> None:
        """Wait until its buffered sends have gone."""
        block(_flush(self._live()))

    def Iflush_buffer(self) -> Request[None]:
        """Start `Flush_buffer`."""
        return request_of(_flush(self._live()))
