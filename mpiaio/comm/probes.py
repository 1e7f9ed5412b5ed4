"""`Message`: what a matched probe gives."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

from mpiaio import errors
from mpiaio._binding import (
    NULL_CONTEXT,
    Block,
    BufferDescriptor,
    Context,
    MatchedMessage,
    Operation,
    Request,
    decode,
    desc_of,
    fill_status,
    receive_blocking,
    request_of,
)
from mpiaio.comm.state import CommBase
from mpiaio.constants import ANY_SOURCE, ANY_TAG, PROC_NULL
from mpiaio.objects.handle import Handle
from mpiaio.requests.status import Status

if TYPE_CHECKING:
    from mpiaio.datatypes.specs import BufSpec


class _Matched:
    """A message that a matched probe took. `message` is None once it is being received."""

    __slots__ = ("context", "message")

    def __init__(self, context: Context, message: MatchedMessage | None) -> None:
        self.context, self.message = context, message


_NULL = _Matched(NULL_CONTEXT, None)
_NO_PROC = _Matched(Context(0, 0, ()), None)


class Message(Handle[_Matched], null=_NULL, error=errors.ERR_REQUEST):
    """A message that a matched probe has set aside, so that no other receive can take it.

    Args:
        message: Another handle of the same message.
    """

    __slots__ = ()

    def __new__(cls, message: "Message | None" = None) -> Self:
        return super().__new__(cls, message)

    @classmethod
    def _probe(cls, comm: CommBase, source: int, tag: int) -> Operation[Self]:
        context = CommBase._checked(comm)._state.context
        probe = context.probe(source, tag, True)
        probe.decode = partial(cls._of, context)
        return probe

    @classmethod
    def _probe_now(
        cls, comm: CommBase, source: int, tag: int, status: Status | None
    ) -> Self | None:
        context = CommBase._checked(comm)._state.context
        probe = context.probe_now(source, tag, True)
        if probe is None:
            return None
        fill_status(status, probe)
        return cls._of(context, probe.result())

    @classmethod
    def _probe_blocking(cls, comm: CommBase, source: int, tag: int, status: Status | None) -> Self:
        context = CommBase._checked(comm)._state.context
        return cls._of(context, context.probe_blocking(source, tag, True, status))

    @classmethod
    def _of(cls, context: Context, message: MatchedMessage | None) -> Self:
        return cls._wrap(_NO_PROC if message is None else _Matched(context, message))

    @classmethod
    def Probe(
        cls,
        comm: CommBase,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Self:
        """The same as `comm.Mprobe`."""
        return cls._probe_blocking(comm, source, tag, status)

    @classmethod
    def Iprobe(
        cls,
        comm: CommBase,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Self | None:
        """The same as `comm.Improbe`."""
        return cls._probe_now(comm, source, tag, status)

    @classmethod
    def Iprobe_wait(
        cls, comm: CommBase, source: int = ANY_SOURCE, tag: int = ANY_TAG
    ) -> Request[Self]:
        """Start `Probe`."""
        return request_of(cls._probe(comm, source, tag))

    probe, iprobe, iprobe_wait = Probe, Iprobe, Iprobe_wait

    def Recv(self, buf: "BufSpec", status: Status | None = None) -> None:
        """Receive the message into a buffer. The handle becomes null.

        Raises:
            Exception: `ERR_TRUNCATE` if it is longer than the buffer.
        """
        receive_blocking(status, self._into_buffer, buf)

    def Irecv(self, buf: "BufSpec") -> Request[Status]:
        """Start `Recv`."""
        return request_of(self._into_buffer(buf))

    def recv(self, status: Status | None = None) -> Any:
        """Receive the message as an object. The handle becomes null."""
        return receive_blocking(status, self._as_object)

    def irecv(self) -> Request[Any]:
        """Start `recv`."""
        return request_of(self._as_object())

    def _dispose(self) -> None:
        self._receive(None)  # a synchronous or rendezvous send ends only when it is received

    def _into_buffer(self, buf: object) -> Operation[Any]:
        return self._receive(Block(0) if self._state is _NO_PROC else desc_of(buf, True))

    def _as_object(self) -> Operation[Any]:
        receive = self._receive(None)
        receive.decode = decode
        return receive

    def _receive(self, desc: BufferDescriptor | None) -> Operation[Any]:
        matched = self._live()
        if not self._is_constant():
            self._make_null()
        if matched is _NO_PROC:
            if desc is None:
                return matched.context.recv_payload(PROC_NULL, ANY_TAG)
            return matched.context.recv(desc, PROC_NULL, ANY_TAG)
        self._integers.forget(matched)
        message, matched.message = matched.message, None
        if message is None:
            raise self._error("the message was received through another handle")
        return matched.context.recv_matched(message, desc)


MESSAGE_NULL = Message._predefine(_NULL, "MESSAGE_NULL")
MESSAGE_NO_PROC = Message._predefine(_NO_PROC, "MESSAGE_NO_PROC")
