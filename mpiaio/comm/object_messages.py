"""Point-to-point calls for Python objects."""

import warnings
from typing import TYPE_CHECKING, Any

from mpiaio.comm.send_buffers import send_buffered
from mpiaio.comm.state import CommBase
from mpiaio.constants import ANY_SOURCE, ANY_TAG, PROC_NULL
from mpiaio.datatypes.payloads import encode
from mpiaio.datatypes.region import Region
from mpiaio.engine.channel import SYNCHRONOUS
from mpiaio.engine.progress import block
from mpiaio.requests.request import Request, request_of
from mpiaio.requests.status import Status
from mpiaio.requests.ticket import receive_blocking

if TYPE_CHECKING:
    from mpiaio.datatypes.specs import Buffer


def _payload(obj: object, dest: int, snapshot: bool) -> Region:
    return encode(None if dest == PROC_NULL else obj, snapshot)


def _warn_of_buffer() -> None:
    warnings.warn("an object needs no receive buffer; it is ignored", UserWarning, stacklevel=3)


class ObjectMessages(CommBase):
    __slots__ = ()

    def send(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Like `Send`, for any object that `MPI.pickle` takes. Large arrays are not copied."""
        block(self._state.channel.send_object(obj, dest, tag, False))

    def isend(self, obj: Any, dest: int, tag: int = 0) -> Request[None]:
        """Start `send`, with the object as it is now."""
        return request_of(self._state.channel.send_object(obj, dest, tag, True))

    def ssend(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Like `Ssend`, for an object."""
        block(self._state.channel.send_object(obj, dest, tag, False, SYNCHRONOUS))

    def issend(self, obj: Any, dest: int, tag: int = 0) -> Request[None]:
        """Start `ssend`, with the object as it is now."""
        return request_of(self._state.channel.send_object(obj, dest, tag, True, SYNCHRONOUS))

    def bsend(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Like `Bsend`, for an object."""
        send_buffered(self._state, _payload(obj, dest, False), dest, tag)

    def ibsend(self, obj: Any, dest: int, tag: int = 0) -> Request[None]:
        """Start `bsend`."""
        return request_of(send_buffered(self._state, _payload(obj, dest, False), dest, tag))

    def recv(
        self,
        buf: "Buffer | None" = None,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Any:
        """Like `Recv`, but return the object that was sent, of any size. `buf` is ignored."""
        if buf is not None:
            _warn_of_buffer()
        return receive_blocking(status, self._state.channel.recv_object, source, tag)

    def irecv(
        self, buf: "Buffer | int | None" = None, source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Request[Any]:
        """Start `recv`."""
        return request_of(self._state.channel.recv_object(source, tag))

    def sendrecv(
        self,
        sendobj: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: "Buffer | None" = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Any:
        """Do a `send` and a `recv` at once, and return the received object."""
        if recvbuf is not None:
            _warn_of_buffer()
        payload, start = _payload(sendobj, dest, False), self._state.channel.sendrecv_object
        return receive_blocking(status, start, payload, dest, sendtag, source, recvtag)

    def isendrecv(
        self,
        sendobj: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: "Buffer | None" = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
    ) -> Request[Any]:
        """Start `sendrecv`, with the object as it is now."""
        payload, start = _payload(sendobj, dest, True), self._state.channel.sendrecv_object
        return request_of(start(payload, dest, sendtag, source, recvtag))
