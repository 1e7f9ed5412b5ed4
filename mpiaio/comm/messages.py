"""Point-to-point calls for buffers."""

from functools import partial
from typing import TYPE_CHECKING, cast

from mpiaio.comm.send_buffers import send_buffered
from mpiaio.comm.state import CommBase
from mpiaio.constants import ANY_SOURCE, ANY_TAG, PROC_NULL
from mpiaio.datatypes.parsing import region_of
from mpiaio.datatypes.region import Block, Region
from mpiaio.engine.channel import STANDARD, SYNCHRONOUS
from mpiaio.engine.progress import block
from mpiaio.requests.persistent import Prequest, prequest_of
from mpiaio.requests.request import Request, request_of
from mpiaio.requests.status import Status
from mpiaio.requests.ticket import receive_blocking

if TYPE_CHECKING:
    from mpiaio.datatypes.specs import BufSpec


class BufferMessages(CommBase):
    __slots__ = ()

    def Send(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Send a buffer, and return when it may be reused.

        A small message is buffered. A large one, or one past the receiver's budget, waits for
        its receive.

        Args:
            buf: An array or other buffer, or `[buffer, count, datatype]`.
            dest: The receiver's rank, or `PROC_NULL`.
            tag: From 0 to 2**31 - 1.

        Raises:
            Exception: `ERR_RANK`, `ERR_TAG`, `ERR_COUNT`; `ERR_PROC_FAILED` if the receiver died,
                or finished while the send had to wait.
        """
        block(self._state.channel.send(buf, dest, tag))

    def Isend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Send`."""
        return request_of(self._state.channel.send(buf, dest, tag))

    def Send_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Send`."""
        return self._send_init(buf, dest, tag, STANDARD)

    def Ssend(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Like `Send`, but always wait until a receive has matched the message."""
        block(self._state.channel.send(buf, dest, tag, SYNCHRONOUS))

    def Issend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Ssend`."""
        return request_of(self._state.channel.send(buf, dest, tag, SYNCHRONOUS))

    def Ssend_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Ssend`."""
        return self._send_init(buf, dest, tag, SYNCHRONOUS)

    def Rsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Like `Send`, for a receive that is known to be posted. It works if it is not, too."""
        block(self._state.channel.send(buf, dest, tag))

    def Irsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Rsend`."""
        return request_of(self._state.channel.send(buf, dest, tag))

    def Rsend_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Rsend`."""
        return self._send_init(buf, dest, tag, STANDARD)

    def Bsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Like `Send`, but copy the message and return at once. See `Attach_buffer`.

        Raises:
            Exception: `ERR_BUFFER` if the attached buffer has no room for it.
        """
        send_buffered(self._state, self._parse(buf, dest, tag, False), dest, tag)

    def Ibsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Bsend`."""
        return request_of(send_buffered(self._state, self._parse(buf, dest, tag, False), dest, tag))

    def Bsend_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Bsend`."""
        region = self._parse(buf, dest, tag, False)
        return prequest_of(partial(send_buffered, self._state, region, dest, tag))

    def Recv(
        self,
        buf: "BufSpec",
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        """Receive a message into a buffer.

        Args:
            buf: A writable array or other buffer, or `[buffer, count, datatype]`.
            source: The sender's rank, `ANY_SOURCE` or `PROC_NULL`.
            tag: The message's tag, or `ANY_TAG`.
            status: Gets the message's source, tag and size.

        Raises:
            Exception: `ERR_RANK`, `ERR_TAG`, `ERR_COUNT`; `ERR_TRUNCATE` if the message is longer
                than the buffer; `ERR_TYPE` if the sender's array has other elements, or the same
                shape in the other order; `ERR_PROC_FAILED` if no sender is left.
        """
        receive_blocking(status, self._state.channel.recv, buf, source, tag)

    def Irecv(
        self, buf: "BufSpec", source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Request[Status]:
        """Start `Recv`."""
        return request_of(self._state.channel.recv(buf, source, tag))  # type: ignore[arg-type]

    def Recv_init(
        self, buf: "BufSpec", source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Prequest[Status]:
        """The persistent form of `Recv`."""
        region = self._parse(buf, source, tag, True)
        request = prequest_of(partial(self._state.channel.recv, region, source, tag))
        return cast("Prequest[Status]", request)

    def Sendrecv(
        self,
        sendbuf: "BufSpec",
        dest: int,
        sendtag: int = 0,
        recvbuf: "BufSpec | None" = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        """Do a `Send` and a `Recv` at once, so that neither waits for the other."""
        outgoing, start = self._parse(sendbuf, dest, sendtag, False), self._state.channel.sendrecv
        receive_blocking(status, start, outgoing, dest, sendtag, recvbuf, source, recvtag)

    def Isendrecv(
        self,
        sendbuf: "BufSpec",
        dest: int,
        sendtag: int = 0,
        recvbuf: "BufSpec | None" = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
    ) -> Request[Status]:
        """Start `Sendrecv`."""
        outgoing, start = self._parse(sendbuf, dest, sendtag, False), self._state.channel.sendrecv
        return request_of(start(outgoing, dest, sendtag, recvbuf, source, recvtag))

    def Sendrecv_replace(
        self,
        buf: "BufSpec",
        dest: int,
        sendtag: int = 0,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        """Like `Sendrecv`, with one buffer for both."""
        outgoing, start = self._copy_of(buf, dest, sendtag), self._state.channel.sendrecv
        receive_blocking(status, start, outgoing, dest, sendtag, buf, source, recvtag)

    def Isendrecv_replace(
        self,
        buf: "BufSpec",
        dest: int,
        sendtag: int = 0,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
    ) -> Request[Status]:
        """Start `Sendrecv_replace`."""
        outgoing, start = self._copy_of(buf, dest, sendtag), self._state.channel.sendrecv
        return request_of(start(outgoing, dest, sendtag, buf, source, recvtag))

    def _parse(self, buf: object, rank: int, tag: int, receiving: bool) -> Region:
        """Check a call's arguments ahead of its start."""
        self._state.channel.validate(rank, tag, receiving)
        return Block(0) if rank == PROC_NULL else region_of(buf, receiving)

    def _send_init(self, buf: object, dest: int, tag: int, mode: int) -> Prequest[None]:
        region = self._parse(buf, dest, tag, False)
        return prequest_of(partial(self._state.channel.send, region, dest, tag, mode))

    def _copy_of(self, buf: object, dest: int, tag: int) -> Region:
        return self._parse(buf, dest, tag, False).snapshot()
