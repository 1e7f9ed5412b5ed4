"""Communicators of one group, and the two that exist from the start."""

import operator
from typing import Final

from mpiaio import errors
from mpiaio.collectives.team import Team
from mpiaio.comm import teams
from mpiaio.comm.collective_scans import ScanCollectives
from mpiaio.comm.comm import Comm
from mpiaio.comm.constructors import new_comm, start_comm, subset_of
from mpiaio.comm.dynamic.comm_calls import meet_parents
from mpiaio.comm.dynamic.intracomm_calls import GroupMeetings
from mpiaio.comm.group import Group, checked_rank
from mpiaio.comm.intercomm import Intercomm
from mpiaio.comm.state import CommState
from mpiaio.comm.topology_constructors import TopologyConstructors
from mpiaio.constants import LARGEST_TAG
from mpiaio.engine.context_ids import derive_id
from mpiaio.engine.operation import Operation, finished
from mpiaio.engine.progress import block
from mpiaio.objects.errhandler import Errhandler, first_handler
from mpiaio.objects.info import INFO_NULL, Info, hints_of
from mpiaio.objects.text import text_of
from mpiaio.requests.request import Request, request_of
from mpiaio.runtime import process

_repeats_without_parent: teams.Repeats = {}


def _checked_tag(tag: int) -> int:
    tag = operator.index(tag)
    if not 0 <= tag <= LARGEST_TAG:
        raise errors.MPIError(errors.ERR_TAG, f"tag {tag} is outside 0 to {LARGEST_TAG}")
    return tag


def _repeats(state: CommState) -> teams.Repeats:
    return state.cached("repeats", dict)


class Intracomm(Comm, ScanCollectives, TopologyConstructors, GroupMeetings):
    """A communicator within one group."""

    __slots__ = ()

    def _create_group(self, group: Group, tag: int) -> "Operation[Intracomm]":
        state = self._live()
        members = subset_of(state.team, group)
        team = teams.tagged_team(state.team.id, _checked_tag(tag), members, _repeats(state))
        return finished(new_comm(Intracomm, team, state))

    def Create_group(self, group: Group, tag: int = 0) -> "Intracomm":
        """Like `Create`, but only the group's members need to call it.

        Args:
            group: Part of this communicator's group.
            tag: Tells apart calls that threads make at the same time.
        """
        return block(self._create_group(group, tag))

    def Icreate_group(self, group: Group, tag: int = 0) -> "Request[Intracomm]":
        """The nonblocking `Create_group`."""
        return request_of(self._create_group(group, tag))

    @classmethod
    def _create_from_group(
        cls, group: Group, stringtag: str, info: Info, errhandler: Errhandler | None
    ) -> "Operation[Intracomm]":
        members, tag = Group._state_of(group).members, text_of(stringtag, "stringtag")
        hints, handler = hints_of(info), cls._handler_or_default(errhandler)
        comm = new_comm(Intracomm, teams.tagged_team(0, tag, members, _repeats_without_parent))
        if comm:
            comm._state.hints, comm._state.errhandler = hints, handler
            comm._state.session = group._state.session
        return finished(comm)

    @classmethod
    def Create_from_group(
        cls,
        group: Group,
        stringtag: str = "org.mpi4py",
        info: Info = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "Intracomm":
        """Return a communicator for a group, with no parent. Every member must call it.

        Args:
            group: For example one from a session.
            stringtag: The same on all members. Tells apart calls that are made at the same time.
            info: The communicator's hints.
            errhandler: Its error handler.
        """
        return block(cls._create_from_group(group, stringtag, info, errhandler))

    @classmethod
    def Icreate_from_group(
        cls,
        group: Group,
        stringtag: str = "org.mpi4py",
        info: Info = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "Request[Intracomm]":
        """The nonblocking `Create_from_group`."""
        return request_of(cls._create_from_group(group, stringtag, info, errhandler))

    def _create_intercomm(
        self, local_leader: int, peer_comm: "Intracomm", remote_leader: int, tag: int
    ) -> Operation[Intercomm]:
        state = self._live()
        leader = checked_rank(local_leader, state.team.size, "local leader")

        def find_leaders() -> Team:
            peer = self._state_of(peer_comm)
            candidates = peer.team.remote or peer.team.local
            other = candidates[checked_rank(remote_leader, len(candidates), "remote leader")]
            return teams.leaders_team(peer.team.id, _checked_tag(tag), other, _repeats(peer))

        return start_comm(Intercomm, state, teams.join, leader, find_leaders)

    def Create_intercomm(
        self, local_leader: int, peer_comm: "Intracomm", remote_leader: int, tag: int = 0
    ) -> Intercomm:
        """Join this group to another, whose ranks call it on their own communicator.

        Args:
            local_leader: The rank here that speaks for this group. Only its other arguments count.
            peer_comm: A communicator that holds both leaders. Its messages are not disturbed.
            remote_leader: The other leader's rank in `peer_comm`.
            tag: The same for both leaders.

        Raises:
            Exception: `ERR_GROUP` if the groups overlap.
        """
        return block(self._create_intercomm(local_leader, peer_comm, remote_leader, tag))

    def Icreate_intercomm(
        self, local_leader: int, peer_comm: "Intracomm", remote_leader: int, tag: int = 0
    ) -> Request[Intercomm]:
        """The nonblocking `Create_intercomm`."""
        return request_of(self._create_intercomm(local_leader, peer_comm, remote_leader, tag))


COMM_SELF: Final = Intracomm._predefine(CommState("MPI_COMM_SELF"), "COMM_SELF")
COMM_WORLD: Final = Intracomm._predefine(CommState("MPI_COMM_WORLD"), "COMM_WORLD")


def open_predefined() -> None:
    """Give `COMM_WORLD` and `COMM_SELF` their ranks, once this process has its place in a job."""
    job = process.job()
    world = derive_id(0, "world", job.id)
    COMM_WORLD._state.open(Team(world, job.rank, process.world_endpoints()))
    COMM_SELF._state.open(Team(derive_id(world, "self", job.rank), 0, (process.own_endpoint(),)))
    COMM_WORLD._state.errhandler = COMM_SELF._state.errhandler = first_handler()
    meet_parents()
