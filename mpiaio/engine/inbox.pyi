from typing import Any

from mpiaio.datatypes.region import Region
from mpiaio.engine.channel import Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation

class Message:
    sender: Endpoint
    envelope: tuple[int, int, int, int]  # context, source, tag, size
    signature: int

class StrayCall(Operation[None]):
    message: Message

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

def posted_receives() -> list[Receive]: ...
def unmatched_messages() -> list[Message]: ...
def reset() -> None: ...
