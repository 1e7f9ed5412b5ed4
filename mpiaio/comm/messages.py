"""The point-to-point calls of `Comm`: for buffers, for objects, partitioned, and probes."""

import warnings
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from mpiaio._binding import (
    STANDARD,
    SYNCHRONOUS,
    Block,
    BufferDescriptor,
    Operation,
    PersistentMessage,
    Request,
    desc_of,
    encode,
    fill_status,
    request_of,
    send_request_of,
    start_object_send,
    start_receive,
    start_send,
)
from mpiaio.comm import partitioned
from mpiaio.comm.message_iterator import MessageIterator
from mpiaio.comm.probes import Message
from mpiaio.comm.send_buffers import BufferAttachment, send_buffered
from mpiaio.comm.state import CommBase, CommState
from mpiaio.constants import ANY_SOURCE, ANY_TAG, PROC_NULL
from mpiaio.objects.info import INFO_NULL, InfoLike, hints_of
from mpiaio.requests.persistent import Prequest, prequest_of
from mpiaio.requests.status import Status

if TYPE_CHECKING:
    from mpiaio.datatypes.specs import Buffer, BufSpec


def _payload(obj: object, dest: int) -> BufferDescriptor:
    return encode(None if dest == PROC_NULL else obj, False)


def _resend(state: CommState, desc: BufferDescriptor, dest: int, tag: int) -> Operation[None]:
    desc.wait_for_producer()
    return send_buffered(state, desc, dest, tag)


def _warn_of_buffer() -> None:
    warnings.warn("an object needs no receive buffer; it is ignored", UserWarning, stacklevel=3)


class PointToPoint(CommBase, BufferAttachment):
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
        self._state.context.send_blocking(buf, dest, tag, STANDARD)

    def Isend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Send`."""
        return start_send(self._state.context, buf, dest, tag, STANDARD)

    def Send_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Send`."""
        return self._send_init(buf, dest, tag, STANDARD)

    def Ssend(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Like `Send`, but always wait until a receive has matched the message."""
        self._state.context.send_blocking(buf, dest, tag, SYNCHRONOUS)

    def Issend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Ssend`."""
        return start_send(self._state.context, buf, dest, tag, SYNCHRONOUS)

    def Ssend_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Ssend`."""
        return self._send_init(buf, dest, tag, SYNCHRONOUS)

    def Rsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Like `Send`, for a receive that is known to be posted. It works if it is not, too."""
        self._state.context.send_blocking(buf, dest, tag, STANDARD)

    def Irsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Rsend`."""
        return start_send(self._state.context, buf, dest, tag, STANDARD)

    def Rsend_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Rsend`."""
        return self._send_init(buf, dest, tag, STANDARD)

    def Bsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> None:
        """Like `Send`, but copy the message and return at once. See `Attach_buffer`.

        Raises:
            Exception: `ERR_BUFFER` if the attached buffer has no room for it.
        """
        send_buffered(self._state, self._outgoing(buf, dest, tag), dest, tag)

    def Ibsend(self, buf: "BufSpec", dest: int, tag: int = 0) -> Request[None]:
        """Start `Bsend`."""
        send = send_buffered(self._state, self._outgoing(buf, dest, tag), dest, tag)
        return send_request_of(send, dest, tag)

    def Bsend_init(self, buf: "BufSpec", dest: int, tag: int = 0) -> Prequest[None]:
        """The persistent form of `Bsend`."""
        desc = self._outgoing(buf, dest, tag)
        return prequest_of(partial(_resend, self._state, desc, dest, tag), dest=dest, tag=tag)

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
        self._state.context.recv_blocking(buf, source, tag, status)

    def Irecv(
        self, buf: "BufSpec", source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Request[Status]:
        """Start `Recv`."""
        return start_receive(self._state.context, buf, source, tag)

    def Recv_init(
        self, buf: "BufSpec", source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Prequest[Status]:
        """The persistent form of `Recv`."""
        message = PersistentMessage(self._state.context, buf, source, tag, True)
        return prequest_of(message, source=source, tag=tag)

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
        context = self._state.context
        context.sendrecv_blocking(sendbuf, dest, sendtag, recvbuf, source, recvtag, status)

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
        both = self._state.context.sendrecv(sendbuf, dest, sendtag, recvbuf, source, recvtag)
        return send_request_of(both, dest, sendtag)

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
        self._state.context.sendrecv_blocking(buf, dest, sendtag, buf, source, recvtag, status)

    def Isendrecv_replace(
        self,
        buf: "BufSpec",
        dest: int,
        sendtag: int = 0,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
    ) -> Request[Status]:
        """Start `Sendrecv_replace`."""
        both = self._state.context.sendrecv(buf, dest, sendtag, buf, source, recvtag)
        return send_request_of(both, dest, sendtag)

    def _outgoing(self, buf: object, dest: int, tag: int) -> BufferDescriptor:
        """Check a buffered send's arguments ahead of its start."""
        self._state.context.validate(dest, tag, False)
        return Block(0) if dest == PROC_NULL else desc_of(buf, False)

    def _send_init(self, buf: object, dest: int, tag: int, mode: int) -> Prequest[None]:
        message = PersistentMessage(self._state.context, buf, dest, tag, False, mode)
        return prequest_of(message, dest=dest, tag=tag)

    def send(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Like `Send`, for any object that `MPI.pickle` takes. Large arrays are not copied."""
        self._state.context.send_object_blocking(obj, dest, tag, STANDARD)

    def isend(self, obj: Any, dest: int, tag: int = 0) -> Request[None]:
        """Start `send`, with the object as it is now."""
        return start_object_send(self._state.context, obj, dest, tag, STANDARD)

    def ssend(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Like `Ssend`, for an object."""
        self._state.context.send_object_blocking(obj, dest, tag, SYNCHRONOUS)

    def issend(self, obj: Any, dest: int, tag: int = 0) -> Request[None]:
        """Start `ssend`, with the object as it is now."""
        return start_object_send(self._state.context, obj, dest, tag, SYNCHRONOUS)

    def bsend(self, obj: Any, dest: int, tag: int = 0) -> None:
        """Like `Bsend`, for an object."""
        send_buffered(self._state, _payload(obj, dest), dest, tag)

    def ibsend(self, obj: Any, dest: int, tag: int = 0) -> Request[None]:
        """Start `bsend`."""
        send = send_buffered(self._state, _payload(obj, dest), dest, tag)
        return send_request_of(send, dest, tag)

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
        return self._state.context.recv_object_blocking(source, tag, status)

    def irecv(
        self, buf: "Buffer | int | None" = None, source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Request[Any]:
        """Start `recv`."""
        return request_of(self._state.context.recv_object(source, tag))

    def messages(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> AsyncIterator[tuple[Any, Status]]:
        """For `async for`: receive objects one after another, each with its status.

        It receives only while it is awaited, so however the loop is left, no message is lost. It
        ends once all possible senders have finished, and their messages have been given.

        Raises:
            Exception: `ERR_RANK`, `ERR_TAG`; `ERR_PROC_FAILED` if a possible sender has died.
        """
        return MessageIterator(self, source, tag)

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
        context = self._state.context
        return context.sendrecv_object_blocking(sendobj, dest, sendtag, source, recvtag, status)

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
        both = self._state.context.sendrecv_object(sendobj, dest, sendtag, source, recvtag)
        return send_request_of(both, dest, sendtag)

    def Psend_init(
        self, buf: "BufSpec", partitions: int, dest: int, tag: int = 0, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Set up a persistent send whose equal partitions each go on `Pready`."""
        hints_of(info)  # no hint applies, but this checks the argument
        return partitioned.send_init(self._state.context, buf, partitions, dest, tag)

    def Precv_init(
        self,
        buf: "BufSpec",
        partitions: int,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[Status]:
        """Set up the receive for a `Psend_init`, with any number of partitions for `Parrived`.

        Raises:
            Exception: `ERR_RANK` or `ERR_TAG` for a wildcard, which the standard forbids here.
        """
        hints_of(info)  # no hint applies, but this checks the argument
        return partitioned.recv_init(self._state.context, buf, partitions, source, tag)

    def Probe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Literal[True]:
        """Wait until a matching message could be received, and leave it there.

        Raises:
            Exception: `ERR_RANK`, `ERR_TAG`; `ERR_PROC_FAILED` if no sender is left.
        """
        self._state.context.probe_blocking(source, tag, False, status)
        return True

    def Iprobe_wait(self, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Request[Status]:
        """Start `Probe`."""
        return request_of(self._state.context.probe(source, tag, False))

    def Iprobe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> bool:
        """Return whether a matching message could be received now."""
        probe = self._state.context.probe_now(source, tag, False)
        if probe is not None:
            fill_status(status, probe)
        return probe is not None

    def Mprobe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Message:
        """Like `Probe`, but return the message, set aside so that no other receive gets it."""
        return Message._probe_blocking(self, source, tag, status)

    def Improbe_wait(self, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Request[Message]:
        """Start `Mprobe`."""
        return request_of(Message._probe(self, source, tag))

    def Improbe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Message | None:
        """Like `Mprobe`, but return None if there is no such message now."""
        return Message._probe_now(self, source, tag, status)

    # A probe is the same for an object as for a buffer.
    probe, iprobe_wait, iprobe = Probe, Iprobe_wait, Iprobe
    mprobe, improbe_wait, improbe = Mprobe, Improbe_wait, Improbe
