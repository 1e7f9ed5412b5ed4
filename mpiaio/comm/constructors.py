"""The constructors that every communicator has: duplicates, subsets and splits."""

import operator
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from mpiaio import errors
from mpiaio.collectives.agreement import start_collective
from mpiaio.collectives.team import Team
from mpiaio.comm import hardware, teams
from mpiaio.comm.group import Group
from mpiaio.comm.state import CommBase, CommState
from mpiaio.constants import COMM_TYPE_HW_UNGUIDED, UNDEFINED
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation, finished
from mpiaio.engine.progress import block
from mpiaio.objects.attributes import Attributes
from mpiaio.objects.errhandler import first_handler
from mpiaio.objects.info import INFO_NULL, Info, hints_of
from mpiaio.requests.request import Request, request_of

if TYPE_CHECKING:
    from mpiaio.comm.comm import Comm

C = TypeVar("C", bound=CommBase)

# The public classes by name. They derive from `Comm`, whose calls make instances of them.
classes: dict[str, Any] = {}


def class_of(state: CommState) -> Any:
    """The public class that fits a live communicator."""
    if state.topology is not None:
        return classes[state.topology.class_name]
    return classes["Intracomm" if state.team.remote is None else "Intercomm"]


def new_comm(cls: type[C], team: Team | None, parent: CommState | None = None) -> C:
    """A communicator for a team, or a null one for None."""
    if team is None:
        return cls._wrap(cls._null)
    state = CommState()
    state.open(team)
    if parent is None:
        state.errhandler = first_handler()
    else:
        state.errhandler, state.session = first_handler(parent.errhandler), parent.session
    return cls._wrap(state)


async def awaited_comm(
    cls: type[C], steps: Awaitable[Team | None], parent: CommState | None = None
) -> C:
    return new_comm(cls, await steps, parent)


def start_comm(
    cls: type[C], parent: CommState, steps: Callable[..., Awaitable[Team | None]], *args: object
) -> Operation[C]:
    """Start a constructor that communicates. `steps` gets a private team, and then `args`."""
    return start_collective(parent.team, lambda team: awaited_comm(cls, steps(team, *args), parent))


def subset_of(team: Team, group: Group) -> tuple[Endpoint, ...]:
    members = Group._state_of(group).members
    if not set(team.local).issuperset(members):
        raise errors.MPIError(errors.ERR_GROUP, "the group has a process outside the communicator")
    return members


class Constructors(CommBase, Attributes[CommState]):
    __slots__ = ()

    def _part_class(self) -> "type[Comm]":
        """The class of a part of this communicator, which has no topology."""
        name = "Intracomm" if self._state.team.remote is None else "Intercomm"
        return classes[name]  # type: ignore[no-any-return]

    def _part(
        self, steps: Callable[..., Awaitable[Team | None]], *args: object
    ) -> "Operation[Comm]":
        return start_comm(self._part_class(), self._state, steps, *args)

    def _dup(self, info: Info | None) -> Self:
        state = self._live()
        hints = hints_of(info)
        duplicate = new_comm(type(self), state.team.fork(), state)
        copy = duplicate._state
        copy.hints = hints or None
        copy.topology, copy.sources = state.topology, state.sources
        copy.destinations = state.destinations
        self._copy_attributes(duplicate)
        return duplicate

    def _idup(self, info: Info | None) -> tuple[Self, Request[Self]]:
        duplicate = self._dup(info)
        return duplicate, request_of(finished(duplicate))

    def Dup(self, info: Info | None = None) -> Self:
        """Return a communicator with the same ranks and topology, whose messages are its own.

        Every rank must call it, but none waits. Attributes are copied as their keys say.
        """
        return self._dup(info)

    def Clone(self) -> Self:
        """The same as `Dup`."""
        return self._dup(None)

    def Dup_with_info(self, info: Info) -> Self:
        """The same as `Dup`."""
        return self._dup(info)

    def Idup(self, info: Info | None = None) -> tuple[Self, Request[Self]]:
        """The nonblocking `Dup`: it returns the duplicate, and a request that gives it too."""
        return self._idup(info)

    def Idup_with_info(self, info: Info) -> tuple[Self, Request[Self]]:
        """The nonblocking `Dup_with_info`, with the results of `Idup`."""
        return self._idup(info)

    def _create(self, group: Group) -> "Operation[Comm]":
        state = self._live()
        members = subset_of(state.team, group)
        if state.team.remote is None:
            return finished(new_comm(self._part_class(), teams.subteam(state.team, members), state))
        rank = group.rank
        return self._part(teams.split, None if rank == UNDEFINED else 0, rank)

    def Create(self, group: Group) -> "Comm":
        """Return a communicator for a subgroup, or a null one on ranks outside it.

        Every rank must call it. On an intercommunicator, each side names a part of itself.

        Raises:
            Exception: `ERR_GROUP` if the group is not part of the (local) group.
        """
        return block(self._create(group))

    def Icreate(self, group: Group) -> "Request[Comm]":
        """The nonblocking `Create`."""
        return request_of(self._create(group))

    def _split(self, color: int, key: int) -> "Operation[Comm]":
        self._live()
        color, key = int(operator.index(color)), operator.index(key)
        if color < 0 and color != UNDEFINED:
            raise errors.MPIError(errors.ERR_ARG, f"color {color} is negative")
        return self._part(teams.split, None if color == UNDEFINED else color, key)

    def Split(self, color: int = 0, key: int = 0) -> "Comm":
        """Return a communicator of the ranks that give the same color.

        Args:
            color: Not negative; or `UNDEFINED`, to get a null communicator.
            key: Orders the new ranks. Equal keys keep their old order.
        """
        return block(self._split(color, key))

    def Isplit(self, color: int = 0, key: int = 0) -> "Request[Comm]":
        """The nonblocking `Split`."""
        return request_of(self._split(color, key))

    def _split_type(self, split_type: int, key: int, info: Info) -> "Operation[Comm]":
        team, key, hints = self._live().team, operator.index(key), hints_of(info)
        if split_type != COMM_TYPE_HW_UNGUIDED:
            color = hardware.guided_color(operator.index(split_type), hints)
            return self._part(teams.split, color, key)

        def colors_of(offers: list[Any]) -> list[Hashable]:
            everyone = [offer or {} for offer in offers]  # None is from `UNDEFINED`
            kind = hardware.largest_divider(everyone)
            if info and kind and everyone[team.rank].get(kind):
                info._state[hardware.RESOURCE_KEY] = kind
            return [offer.get(kind) for offer in everyone]

        return self._part(teams.split_by, hardware.resources(), key, colors_of)

    def Split_type(self, split_type: int, key: int = 0, info: Info = INFO_NULL) -> "Comm":
        """Return a communicator of the ranks that share a resource, or a null one.

        Args:
            split_type: `COMM_TYPE_SHARED` for the ranks of one node. `COMM_TYPE_HW_GUIDED` or
                `COMM_TYPE_RESOURCE_GUIDED` for the kind that `info` names.
                `COMM_TYPE_HW_UNGUIDED` for the largest kind that divides the ranks, whose name
                is put into `info`. `UNDEFINED` to stay out.
            key: Orders the new ranks.
            info: Its "mpi_hw_resource_type" is "mpi_shared_memory" or a key of
                `Get_hw_resource_info`. A resource-guided split also takes "mpi_pset_name".
        """
        return block(self._split_type(split_type, key, info))

    def Isplit_type(self, split_type: int, key: int = 0, info: Info = INFO_NULL) -> "Request[Comm]":
        """The nonblocking `Split_type`."""
        return request_of(self._split_type(split_type, key, info))
