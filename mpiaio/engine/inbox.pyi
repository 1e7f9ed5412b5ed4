from typing import Any

from mpiaio.datatypes.region import Region
from mpiaio.engine.channel import Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation

class Message:
    sender: Endpoint
    envelope: tuple[int, int, int, int]  # context, source, tag, size
    signature: int

class Receive(Operation[Any]):
    channel: Channel
    context: int
    signature: int
    wanted_source: int
    wanted_tag: int
    region: Region | None
    sender: Endpoint  # once it has matched
    is_posted: bool  # it has not matched yet
    is_service: bool
    def refuse(self, error: BaseException) -> None:
        """Fail it, unless it has matched."""

    def discard(self, error: BaseException) -> None:
        """Fail it now, and drop its message. Nothing writes to its buffer any more."""

def forget_call(context: int, tag: int) -> None:
    """No mismatch is reported for this collective any more."""

def collectives_begun() -> int: ...
def recent_calls() -> dict[tuple[int, int], tuple[Channel, int]]:
    """The channel and signature of the last collectives, by context and tag."""

def waiting_collectives() -> set[tuple[int, int]]:
    """The context and tag of each collective that has a receive posted."""

def posted_receives() -> list[Receive]: ...
def unmatched_messages() -> list[Message]: ...
def reset() -> None: ...
