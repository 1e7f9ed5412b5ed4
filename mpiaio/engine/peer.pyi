from typing import Any, Self, final

from mpiaio.engine.operation import Operation
from mpiaio.transport.link import Link

@final
class Peer:
    """Another process, or this one. There is one object for each, so compare by identity."""

    job: str
    rank: int  # in its job's COMM_WORLD
    node: str  # equal for processes that can share memory
    card: Any  # how to reach it, once that is known
    trouble: str | None  # why it could not be reached
    gone: bool  # it finished or died, and all that it sent has arrived
    died: bool
    end_was_reported: bool  # a call has told the program that it is gone
    said_goodbye: bool
    links: list[Link]
    frames_received: int
    has_unsent: bool
    needs_link: bool
    has_links: bool  # `links` lags behind this, until the events of ended ones are dispatched
    is_closing: bool  # the two sides are agreeing on whether to close their links
    severed: bool  # a link has ended, and not by agreement
    in_use: bool  # it may have a communicator with this process

    def __new__(cls, job: str, rank: int, node: str, budget: int) -> Self:
        """`budget` is how many bytes may wait at the peer without a matching receive."""

    def attach(self, link: Link, closure: Operation[None]) -> None:
        """Use a link. `closure` is done when the link has ended, is empty and is closed."""

    def detach(self) -> None:
        """End its links from this side."""

    def hold_links(self, holding: bool) -> None:
        """Take or release a hold, which keeps a close of its links from beginning."""

    def set_job_continues(self) -> None:
        """Its job outlives its ranks, which makes the contexts that it joins fault-tolerant."""

    def push_payloads(self) -> None:
        """Before this process ends: send the rendezvous' payloads without waiting to be asked."""

    def say_goodbye(self) -> None: ...
    def end(self, died: bool) -> None:
        """Mark it as gone, and fail whatever waits for it."""
