from typing import Any

from mpiaio.engine.inbox import Receive
from mpiaio.engine.operation import Operation
from mpiaio.engine.outbox import Send
from mpiaio.transport.link import Link

class Endpoint:
    """Another process, or this one. There is one object for each, so compare by identity."""

    job: str
    rank: int  # in its job's COMM_WORLD
    node: str  # equal for processes that can share memory
    card: Any  # how to reach it, once that is known
    trouble: str | None  # why it could not be reached
    gone: bool  # it finished or died, and all that it sent has arrived
    died: bool
    said_goodbye: bool
    suspect: bool
    links: list[Link]
    frames_received: int
    has_unsent: bool
    needs_link: bool

    def __init__(self, job: str, rank: int, node: str, budget: int = ...) -> None:
        """`budget` is how many bytes may wait at the peer without a matching receive."""

    def attach(self, link: Link, closure: Operation[None]) -> None:
        """Use a link. `closure` is done when the link has ended and is empty."""

    def detach(self) -> None:
        """End its links from this side."""

    def pending_sends(self) -> list[Send]: ...
    def receives_in_progress(self) -> list[Receive]: ...
    def push_offers(self) -> None:
        """Send the payloads that wait for a match, once no envelope is queued."""

    def say_goodbye(self) -> None: ...
    def disown(self) -> None:
        """In a forked child: mark it as dead, and complete none of the parent's operations."""

    def end(self, died: bool) -> list[Send]:
        """Mark it as gone. Returns the sends that can now never complete."""

def anyone_died() -> bool: ...
