"""Communicators that join two groups."""

from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio.collectives.agreement import start_collective
from mpiaio.collectives.team import Team
from mpiaio.comm import teams
from mpiaio.comm.comm import Comm
from mpiaio.comm.constructors import classes, new_comm, start_comm
from mpiaio.comm.group import Group, checked_rank
from mpiaio.engine.context_ids import derive_id
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation, finished
from mpiaio.engine.progress import block
from mpiaio.objects.errhandler import Errhandler
from mpiaio.objects.info import INFO_NULL, Info, hints_of
from mpiaio.objects.text import text_of
from mpiaio.requests.request import Request, request_of

if TYPE_CHECKING:
    from mpiaio.comm.intracomm import Intracomm

_repeats_without_parent: teams.Repeats = {}


class Intercomm(Comm):
    """A communicator between two groups. Ranks in its calls are those of the remote group."""

    __slots__ = ()

    def _remote(self) -> tuple[Endpoint, ...]:
        remote = self._state.team.remote
        if remote is None:
            raise errors.MPIError(errors.ERR_COMM, "it is not an intercommunicator")
        return remote

    @property
    def remote_group(self) -> Group:
        """The other side's group."""
        return Group._of(self._remote(), self._state.session)

    @property
    def remote_size(self) -> int:
        """The number of ranks on the other side."""
        return len(self._remote())

    def Get_remote_group(self) -> Group:
        """Return `remote_group`."""
        return self.remote_group

    def Get_remote_size(self) -> int:
        """Return `remote_size`."""
        return self.remote_size

    def _merge(self, high: bool) -> "Operation[Intracomm]":
        self._remote()
        return start_comm(classes["Intracomm"], self._state, teams.merge, bool(high))

    def Merge(self, high: bool = False) -> "Intracomm":
        """Return a communicator of both groups. The side that says `high` gets the higher ranks."""
        return block(self._merge(high))

    def Imerge(self, high: bool = False) -> "Request[Intracomm]":
        """The nonblocking `Merge`."""
        return request_of(self._merge(high))

    @classmethod
    def _create_from_groups(
        cls,
        local_group: Group,
        local_leader: int,
        remote_group: Group,
        remote_leader: int,
        stringtag: str,
        info: Info,
        errhandler: Errhandler | None,
    ) -> "Operation[Intercomm]":
        members, tag = Group._state_of(local_group).members, text_of(stringtag, "stringtag")
        hints, handler = hints_of(info), cls._handler_or_default(errhandler)
        session = local_group._state.session
        leader = checked_rank(local_leader, len(members), "local leader") if members else 0
        base = derive_id(0, "two groups")
        local = teams.tagged_team(base, tag, members, _repeats_without_parent)

        def find_leaders() -> Team:
            remote = Group._state_of(remote_group).members
            other = remote[checked_rank(remote_leader, len(remote), "remote leader")]
            return teams.leaders_team(base, tag, other, _repeats_without_parent)

        async def steps(private: Team) -> Intercomm:
            comm = new_comm(Intercomm, await teams.join(private, leader, find_leaders))
            comm._state.hints, comm._state.errhandler = hints, handler
            comm._state.session = session
            return comm

        return (
            finished(new_comm(Intercomm, None)) if local is None else start_collective(local, steps)
        )

    @classmethod
    def Create_from_groups(
        cls,
        local_group: Group,
        local_leader: int,
        remote_group: Group,
        remote_leader: int,
        stringtag: str = "org.mpi4py",
        info: Info = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "Intercomm":
        """Join two disjoint groups, with no parent. Every member of both must call it.

        Args:
            local_group: The caller's group.
            local_leader: The rank in it that speaks for it.
            remote_group: The other group. It counts only at the leader, as does `remote_leader`.
            remote_leader: The other group's leader.
            stringtag: The same on all members. Tells apart calls that are made at the same time.
            info: The communicator's hints.
            errhandler: Its error handler.
        """
        sides = local_group, local_leader, remote_group, remote_leader
        return block(cls._create_from_groups(*sides, stringtag, info, errhandler))

    @classmethod
    def Icreate_from_groups(
        cls,
        local_group: Group,
        local_leader: int,
        remote_group: Group,
        remote_leader: int,
        stringtag: str = "org.mpi4py",
        info: Info = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "Request[Intercomm]":
        """The nonblocking `Create_from_groups`."""
        sides = local_group, local_leader, remote_group, remote_leader
        return request_of(cls._create_from_groups(*sides, stringtag, info, errhandler))
