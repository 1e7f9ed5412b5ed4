from collections.abc import Iterable
from typing import Self, SupportsIndex, final

from mpiaio.engine.peer import Peer

def checked_rank(rank: SupportsIndex, size: int, what: str = "rank") -> int:
    """The rank, or ERR_RANK if it is outside a group of this size."""

def compare_members(first: tuple[Peer, ...], second: tuple[Peer, ...]) -> int:
    """`IDENT`, `SIMILAR` or `UNEQUAL`."""

@final
class GroupState:
    members: tuple[Peer, ...]
    session: object  # the state of the session that it came from
    ranks: dict[Peer, int]

    def __new__(cls, members: tuple[Peer, ...] = (), session: object = None) -> Self: ...
    def including(self, ranks: Iterable[int]) -> tuple[Peer, ...]:
        """The members with these ranks, in that order. ERR_RANK for a bad or repeated one."""

    def excluding(self, ranks: Iterable[int]) -> tuple[Peer, ...]:
        """The members that `including` leaves out."""

    def filtered(self, other: GroupState, inside: bool) -> tuple[Peer, ...]:
        """The members that are inside another group, or else those that are not."""

    def translate(self, ranks: Iterable[int], other: GroupState) -> list[int]:
        """The ranks that these members have in another group."""
