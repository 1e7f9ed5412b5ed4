from collections.abc import Sequence

from mpiaio.datatypes.region import Block
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation

# Send modes.
STANDARD: int
SYNCHRONOUS: int
URGENT: int  # for a service: the receiver acts on it even while its program is away

class Channel:
    """One matching context. Cheap to make, and nothing needs to free it.

    `rank` is what receivers see as the source; `peers` are whom `dest` and `source` index.
    Buffers are Regions, or anything that `region_of` takes. Ranks and tags are checked.
    A non-zero `signature` replaces the buffer's: a receive fails if the sender's differs.
    """

    id: int
    rank: int
    peers: tuple[Endpoint, ...]

    def __init__(self, id: int, rank: int, peers: Sequence[Endpoint]) -> None: ...
    def send(
        self, buf: object, dest: int, tag: int, mode: int = ..., signature: int = 0
    ) -> Operation[None]: ...
    def recv(self, buf: object, source: int, tag: int, signature: int = 0) -> Operation[None]: ...
    def recv_payload(self, source: int, tag: int, signature: int = 0) -> Operation[Block]:
        """Receive a message of any size into new memory."""

    def abandon(self, tag: int, error: BaseException) -> None:
        """Give up a collective: drop its messages, and fail the peers' receives from this rank."""
