from collections.abc import Sequence
from typing import Any

from mpiaio.datatypes.region import Block, Region
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.inbox import Message
from mpiaio.engine.operation import Operation

# Send modes.
STANDARD: int
SYNCHRONOUS: int
URGENT: int  # for a service: the receiver acts on it even while its program is away

# The tools that observed channels call: see `MessageHook` in profiling/message_hooks.py.
message_hooks: list[Any]

class Channel:
    """One matching context. Cheap to make, and nothing needs to free it.

    `rank` is what receivers see as the source; `peers` are whom `dest` and `source` index.
    Buffers are Regions, or anything that `region_of` takes. Ranks and tags are checked.
    A non-zero `signature` names a collective call: a receive fails if the sender's differs.
    """

    id: int
    rank: int
    peers: tuple[Endpoint, ...]
    observed: bool
    suspect: bool
    pending_error: BaseException | None

    def __init__(
        self, id: int, rank: int, peers: Sequence[Endpoint], observed: bool = False
    ) -> None: ...
    def send(
        self, buf: object, dest: int, tag: int, mode: int = ..., signature: int = 0
    ) -> Operation[None]: ...
    def send_object(
        self, obj: object, dest: int, tag: int, snapshot: bool, mode: int = ...
    ) -> Operation[None]: ...
    def recv(self, buf: object, source: int, tag: int, signature: int = 0) -> Operation[None]: ...
    def recv_payload(self, source: int, tag: int, signature: int = 0) -> Operation[Block]:
        """Receive a message of any size into new memory."""

    def recv_object(self, source: int, tag: int) -> Operation[Any]: ...
    def sendrecv(
        self, outgoing: Region, dest: int, sendtag: int, buf: object, source: int, recvtag: int
    ) -> Exchange:
        """A send and a receive as one operation. Cancelling concerns the receive alone."""

    def sendrecv_object(
        self, outgoing: Region, dest: int, sendtag: int, source: int, recvtag: int
    ) -> Exchange: ...
    def recv_for_service(self, tag: int) -> Operation[Block]:
        """Like `recv_payload` from anyone, but no peer's end fails it. See `services.serve`."""

    def recv_matched(self, message: Message, region: Region | None) -> Operation[Any]: ...
    def probe(self, source: int, tag: int, matched: bool) -> Operation[Any]:
        """Wait for a message. A matched probe takes it out of matching, and gives it."""

    def probe_now(self, source: int, tag: int, matched: bool) -> Operation[Any] | None: ...
    def validate(self, rank: int, tag: int, receiving: bool) -> None: ...
    def enter(self, tag: int, signature: int, contents: int = 0) -> None:
        """A collective begins: raise if a peer has begun another in its place."""

    def abandon(self, tag: int, error: BaseException) -> None:
        """Give up a collective: drop its messages, and fail the peers' receives from this rank."""

class Exchange(Operation[Any]):
    receive: Operation[Any]
    send: Operation[None]

NULL_CHANNEL: Channel  # its calls raise ERR_COMM
