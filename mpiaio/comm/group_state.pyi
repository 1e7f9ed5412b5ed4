from collections.abc import Iterable, Sequence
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
    def including(self, ranks: Iterable[int]) -> GroupState:
        """The members with these ranks, in that order. ERR_RANK for a bad or repeated one."""

    def excluding(self, ranks: Iterable[int]) -> GroupState: ...
    def union(self, other: GroupState) -> GroupState: ...
    def intersection(self, other: GroupState) -> GroupState: ...
    def difference(self, other: GroupState) -> GroupState: ...
    def translate(self, ranks: Iterable[int], other: GroupState) -> list[int]:
        """The ranks that these members have in another group."""

EMPTY_GROUP: GroupState

def group_state_of(members: Sequence[Peer], session: object) -> GroupState:
    """A new state, or `EMPTY_GROUP` if there are no members."""
