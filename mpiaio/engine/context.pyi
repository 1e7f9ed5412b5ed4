from collections.abc import Sequence
from typing import Any, final

from mpiaio.datatypes.buffer_descriptor import Block, BufferDescriptor
from mpiaio.engine.messages import MatchedMessage, Receive, Send
from mpiaio.engine.operation import Operation
from mpiaio.engine.peer import Peer
from mpiaio.requests.status import Status

# Send modes.
STANDARD: int
SYNCHRONOUS: int

# The tools that observed contexts call: see `MessageHook` in profiling/message_hooks.py.
message_hooks: list[Any]

@final
class Context:
    """One matching context.

    `rank` is what receivers see as the source; `peers` are whom `dest` and `source` index.
    Buffers are `BufferDescriptor`s, or anything that `desc_of` takes. Ranks and tags are checked.
    Once it is dropped, so are the messages with its id, which must therefore not be used again.
    """

    id: int
    rank: int
    peers: tuple[Peer, ...]

    def __init__(
        self,
        id: int,
        rank: int,
        peers: Sequence[Peer],
        communicator: int = 0,
        observed: bool = False,
    ) -> None: ...
    @property
    def communicator(self) -> int:
        """The id of the context that it is revoked with, or 0."""

    @property
    def is_fault_tolerant(self) -> bool:
        """Whether the job of a peer, or this process's, outlives its ranks."""

    @property
    def is_revoked(self) -> bool: ...
    def revoke(self) -> None:
        """For a collective context: see `context_revoke` in core/core.h."""

    def acknowledge(self, ranks: Sequence[int]) -> None:
        """The deaths of these peers no longer concern receives from `ANY_SOURCE`."""

    def send(self, buf: object, dest: int, tag: int, mode: int = ...) -> Operation[None]: ...
    def send_blocking(self, buf: object, dest: int, tag: int, mode: int) -> None: ...
    def send_object_blocking(self, obj: object, dest: int, tag: int, mode: int) -> None: ...
    def recv(self, buf: object, source: int, tag: int) -> Operation[None]: ...
    def recv_blocking(self, buf: object, source: int, tag: int, status: Status | None) -> None: ...
    def recv_object_blocking(self, source: int, tag: int, status: Status | None) -> Any: ...
    def recv_payload(self, source: int, tag: int) -> Operation[Block]:
        """Receive a message of any size into new memory."""

    def recv_object(self, source: int, tag: int) -> Operation[Any]: ...
    def sendrecv(
        self, sendbuf: object, dest: int, sendtag: int, buf: object, source: int, recvtag: int
    ) -> Operation[Any]:
        """A send and a receive as one operation. Cancelling concerns the receive alone."""

    def sendrecv_blocking(
        self,
        sendbuf: object,
        dest: int,
        sendtag: int,
        buf: object,
        source: int,
        recvtag: int,
        status: Status | None,
    ) -> None: ...
    def sendrecv_object(
        self, obj: object, dest: int, sendtag: int, source: int, recvtag: int
    ) -> Operation[Any]: ...
    def sendrecv_object_blocking(
        self, obj: object, dest: int, sendtag: int, source: int, recvtag: int, status: Status | None
    ) -> Any: ...
    def recv_matched(
        self, message: MatchedMessage, desc: BufferDescriptor | None
    ) -> Operation[Any]: ...
    def probe(self, source: int, tag: int, matched: bool) -> Operation[Any]:
        """Wait for a message. A matched probe takes it out of matching, and gives it."""

    def probe_blocking(
        self, source: int, tag: int, matched: bool, status: Status | None
    ) -> Any: ...
    def probe_now(self, source: int, tag: int, matched: bool) -> Operation[Any] | None: ...
    def introduce(self) -> None:
        """Its members have just learnt of each other, and all call this: see core/closing.c."""

    def validate(self, rank: int, tag: int, receiving: bool) -> None: ...
    def pending(self) -> list[Send | Receive]:
        """Its operations that the engine has yet to complete."""

    def discard_messages(self) -> None:
        """Drop its unexpected messages, and let their sends complete."""

@final
class PersistentMessage:
    """A send or a receive with its arguments parsed. `RequestState.restart` starts it."""

    def __init__(
        self, context: Context, buf: object, rank: int, tag: int, receives: bool, mode: int = 0
    ) -> None: ...

NULL_CONTEXT: Context  # its calls raise ERR_COMM
