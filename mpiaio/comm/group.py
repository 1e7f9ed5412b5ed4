"""Groups: ordered sets of processes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final, Self

from mpiaio import errors
from mpiaio._binding import EMPTY_GROUP, GroupState, Peer, compare_members, group_state_of
from mpiaio.constants import UNDEFINED
from mpiaio.objects.handle import Handle
from mpiaio.runtime import process

if TYPE_CHECKING:
    from mpiaio.environment.session import Session


def _expand(triplets: Sequence[tuple[int, int, int]]) -> Iterator[int]:
    for first, last, stride in triplets:
        if stride == 0:
            raise errors.MPIError(errors.ERR_ARG, f"the range from {first} to {last} has stride 0")
        yield from range(first, last + (1 if stride > 0 else -1), stride)


class Group(Handle[GroupState], null=GroupState(), error=errors.ERR_GROUP):
    """An ordered set of processes. No call on a group communicates."""

    __slots__ = ()

    def __new__(cls, group: "Group | None" = None) -> Self:
        return super().__new__(cls, group)

    @classmethod
    def _of(cls, members: Sequence[Peer], session: object = None) -> Self:
        return cls._wrap(group_state_of(members, session))

    @property
    def size(self) -> int:
        """The number of processes."""
        return len(self._live().members)

    def _rank(self) -> int:
        ranks = self._live().ranks
        return ranks.get(process.own_peer(), UNDEFINED) if ranks else UNDEFINED

    @property
    def rank(self) -> int:
        """This process's rank, or `UNDEFINED` if it is no member."""
        return self._rank()

    def Get_size(self) -> int:
        """Return `size`."""
        return len(self._live().members)

    def Get_rank(self) -> int:
        """Return `rank`."""
        return self._rank()

    def Translate_ranks(
        self, ranks: Sequence[int] | None = None, group: "Group | None" = None
    ) -> list[int]:
        """Return the ranks that members have in another group: `UNDEFINED` where they have none.

        Args:
            ranks: Ranks in this group; by default all. `PROC_NULL` stays as it is.
            group: The other group; by default that of `COMM_WORLD`.
        """
        state = self._live()
        other = GroupState(process.world_peers()) if group is None else self._state_of(group)
        return state.translate(range(len(state.members)) if ranks is None else ranks, other)

    def Compare(self, group: "Group") -> int:
        """Return `IDENT`, `SIMILAR` (the same members in another order) or `UNEQUAL`."""
        return compare_members(self._live().members, self._state_of(group).members)

    def Dup(self) -> Self:
        """Return a group with the same members."""
        return self._of(self._live().members, self._state.session)

    @classmethod
    def Union(cls, group1: "Group", group2: "Group") -> Self:
        """Return the members of the first group, then the others of the second."""
        return cls._wrap(cls._state_of(group1).union(cls._state_of(group2)))

    @classmethod
    def Intersection(cls, group1: "Group", group2: "Group") -> Self:
        """Return the members of the first group that are in the second."""
        return cls._wrap(cls._state_of(group1).intersection(cls._state_of(group2)))

    Intersect = Intersection

    @classmethod
    def Difference(cls, group1: "Group", group2: "Group") -> Self:
        """Return the members of the first group that are not in the second."""
        return cls._wrap(cls._state_of(group1).difference(cls._state_of(group2)))

    def Incl(self, ranks: Sequence[int]) -> Self:
        """Return the members with these ranks, in this order.

        Raises:
            Exception: `ERR_RANK` if a rank is outside the group or listed twice.
        """
        return self._wrap(self._live().including(ranks))

    def Excl(self, ranks: Sequence[int]) -> Self:
        """Return the members without these ranks."""
        return self._wrap(self._live().excluding(ranks))

    def Range_incl(self, ranks: Sequence[tuple[int, int, int]]) -> Self:
        """Like `Incl`, for ranges `(first, last, stride)` that include `last`."""
        return self._wrap(self._live().including(_expand(ranks)))

    def Range_excl(self, ranks: Sequence[tuple[int, int, int]]) -> Self:
        """Like `Excl`, for ranges `(first, last, stride)` that include `last`."""
        return self._wrap(self._live().excluding(_expand(ranks)))

    @classmethod
    def Create_from_session_pset(cls, session: "Session", pset_name: str) -> Self:
        """Return the group of a process set, such as "mpi://WORLD"."""
        return cls._of(session._members_of(pset_name), session._state)

    def Free(self) -> None:
        """Make this handle `GROUP_NULL`. Communicators that use the group are not affected."""
        # Any call can give an empty group, so freeing one is no error.
        if self._state is not EMPTY_GROUP:
            self._release()
        elif not self._is_constant():
            self._make_null()


GROUP_NULL: Final[Group] = Group._predefine(Group._null, "GROUP_NULL")
GROUP_EMPTY: Final[Group] = Group._predefine(EMPTY_GROUP, "GROUP_EMPTY")
