"""The calls that make communicators of existing processes, other than those with a topology."""

from collections.abc import Awaitable, Callable
from operator import index
from typing import TYPE_CHECKING, Self, TypeVar, cast

from mpiaio import errors
from mpiaio._binding import (
    Operation,
    Peer,
    PreparedCall,
    block,
    checked_rank,
    finished,
)
from mpiaio.collectives.agreement import start_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.inner import IntegerAllgather, Rows
from mpiaio.collectives.membership import Members
from mpiaio.comm import contexts, hardware
from mpiaio.comm.contexts import COLOR, NO_COLOR, color_of
from mpiaio.comm.group import Group
from mpiaio.comm.keyed_duplicates import Key, keyed_coll
from mpiaio.comm.pending_comm import PendingComm
from mpiaio.comm.state import CommBase, CommState
from mpiaio.constants import COMM_TYPE_HW_UNGUIDED, LARGEST_TAG, UNDEFINED
from mpiaio.engine.context_ids import derive_id, next_serial
from mpiaio.objects.errhandler import Errhandler, first_handler
from mpiaio.objects.info import INFO_NULL, Info, InfoLike, hints_of
from mpiaio.objects.text import text_of
from mpiaio.requests.handle_request import HandleRequest

if TYPE_CHECKING:
    from mpiaio.comm.comm import Comm, Intercomm, Intracomm


C = TypeVar("C", bound=CommBase)

_repeats_without_parent: contexts.Repeats = {}

# A row is a serial number, a key and a color. An unguided split needs a color for each kind of
# resource. Every `Split_type` sends that many, since a rank that passes UNDEFINED cannot know which
# kind of split the others make.
_SPLIT = IntegerAllgather("Split", "QqQ")
_SPLIT_TYPE = IntegerAllgather("Split_type", f"Qq{len(hardware.KINDS)}Q")
_CREATE = IntegerAllgather("Create", "QqQ")
_MERGE = IntegerAllgather("Merge", "Qq")
_OTHER_COLORS = (NO_COLOR,) * (len(hardware.KINDS) - 1)


def new_comm(cls: type[C], coll: CollectiveContext | None, parent: CommState | None = None) -> C:
    """A communicator for a collective context, or a null one for None."""
    if coll is None:
        return cls._wrap(cls._null)
    state = CommState()
    state.open(coll)
    if parent is None:
        state.errhandler = first_handler()
    else:
        state.errhandler, state.session = first_handler(parent.errhandler), parent.session
    return cls._wrap(state)


def connected_comm(
    cls: type[C], coll: CollectiveContext | None, parent: CommState | None = None
) -> C:
    """Like `new_comm`, for a communicator that `async with` ends by `Disconnect`."""
    comm = new_comm(cls, coll, parent)
    if coll is not None:
        comm._state.is_connection = True
    return comm


async def awaited_comm(
    cls: type[C], steps: Awaitable[CollectiveContext | None], parent: CommState | None = None
) -> C:
    return new_comm(cls, await steps, parent)


def start_comm(
    cls: type[C],
    parent: CommState,
    steps: Callable[..., Awaitable[CollectiveContext | None]],
    *args: object,
) -> Operation[C]:
    """Start a constructor that communicates. `steps` gets a private context, and then `args`."""
    return start_collective(parent.coll, lambda coll: awaited_comm(cls, steps(coll, *args), parent))


def subset_of(coll: CollectiveContext, group: Group) -> tuple[Peer, ...]:
    members = Group._state_of(group).members
    if members != coll.local and not set(coll.local).issuperset(members):
        raise errors.MPIError(errors.ERR_GROUP, "the group has a process outside the communicator")
    return members


def _checked_tag(tag: int) -> int:
    tag = index(tag)
    if not 0 <= tag <= LARGEST_TAG:
        raise errors.bad_tag(tag)
    return tag


def _checked_key(key: int) -> int:
    key = index(key)
    if not -(2**63) <= key < 2**63:
        raise errors.MPIError(errors.ERR_ARG, f"key {key} does not fit 64 bits")
    return key


def _parentless_coll(
    base: int, tag: object, members: Members, repeats: contexts.Repeats, blocking: bool
) -> CollectiveContext | None:
    """For a constructor that only the members call. They synchronize on the new context."""
    coll = contexts.tagged_coll(base, tag, members, repeats)
    if coll is not None:
        if blocking:
            contexts.synchronize(coll)
        coll.next_sequence_number()
    return coll


def _repeats(state: CommState) -> contexts.Repeats:
    return state.cached("repeats", dict)


class CommConstructors(CommBase):
    __slots__ = ()

    def _part(
        self,
        call: IntegerAllgather,
        key: int,
        colors: tuple[int, ...],
        split: Callable[[CollectiveContext, Rows], CollectiveContext | None] = contexts.split,
    ) -> "PreparedCall[Comm]":
        """Prepare to make a communicator of some of these ranks. It has no topology."""
        state = self._state
        coll = state.coll
        cls: type[Comm] = self._class_for(coll.remote is not None)
        row = next_serial(), key, *colors
        return call.prepare(coll, row, lambda rows: new_comm(cls, split(coll, rows), state))

    def _duplicate(
        self, info: InfoLike | None, key: Key | None, blocking: bool
    ) -> tuple[Self, Operation[Self]]:
        state = self._live()
        hints = None if info is None else hints_of(info)
        if blocking and key is None:
            contexts.synchronize(state.coll)
        coll = state.coll.duplicate() if key is None else keyed_coll(state, key)
        duplicate = new_comm(type(self), coll, state)
        copy = duplicate._state
        copy.hints, copy.topology = hints, state.topology
        copy.sources, copy.destinations = state.sources, state.destinations
        if state.attributes:
            self._copy_attributes(duplicate)
        if key is not None:
            return duplicate, finished(duplicate)
        return duplicate, contexts.confirmed(state.coll, duplicate)

    def _dup(self, info: InfoLike | None, key: Key | None = None) -> Self:
        return block(self._duplicate(info, key, blocking=True)[1])

    def _idup(self, info: InfoLike | None, key: Key | None = None) -> PendingComm[Self]:
        duplicate, operation = self._duplicate(info, key, blocking=False)
        return PendingComm(duplicate, HandleRequest._of(operation))

    def Dup(self, info: InfoLike | None = None, *, key: Key | None = None) -> Self:
        """Return a communicator with the same ranks and topology, whose messages are its own.

        Every rank must call it, but none waits, except under the drop-in and in a job that outlives
        its ranks. Attributes are copied as their keys say.

        Args:
            key: A string, bytes, an integer or a tuple of these. Calls with equal keys match, in
                whatever order the ranks make them, so each task or thread can get a communicator
                of its own. If a key is used again, each rank's n-th call with it matches. Such a
                call never waits, and is outside the order of this communicator's collectives. Its
                result is revoked with this communicator, until that is freed.
        """
        return self._dup(info, key)

    def Clone(self) -> Self:
        """The same as `Dup`."""
        return self._dup(None)

    def Dup_with_info(self, info: InfoLike) -> Self:
        """The same as `Dup`."""
        return self._dup(info)

    def Idup(self, info: InfoLike | None = None, *, key: Key | None = None) -> PendingComm[Self]:
        """The nonblocking `Dup`.

        Returns:
            A pair of the duplicate, and a request that gives it too. `await` and `async with` take
            the pair as they take that request.
        """
        return self._idup(info, key)

    def Idup_with_info(self, info: InfoLike) -> PendingComm[Self]:
        """The nonblocking `Dup_with_info`, with the results of `Idup`."""
        return self._idup(info)

    def _create(self, group: Group, blocking: bool = False) -> "Operation[Comm]":
        state = self._live()
        members = subset_of(state.coll, group)
        if state.coll.remote is None:
            if blocking:
                contexts.synchronize(state.coll)
            coll = contexts.subgroup_coll(state.coll, members)
            return contexts.confirmed(state.coll, new_comm(self._class_for(False), coll, state))
        rank = group.rank
        return self._part(_CREATE, rank, (color_of(None if rank == UNDEFINED else 0),)).start()

    def Create(self, group: Group) -> "Comm":
        """Return a communicator for a subgroup, or a null one on ranks outside it.

        Every rank must call it. On an intercommunicator, each side names a part of itself.

        Raises:
            Exception: `ERR_GROUP` if the group is not part of the (local) group.
        """
        return block(self._create(group, blocking=True))

    def Icreate(self, group: Group) -> "HandleRequest[Comm]":
        """The nonblocking `Create`."""
        return HandleRequest._of(self._create(group))

    def _split(self, color: int, key: int) -> "PreparedCall[Comm]":
        self._live()
        color, key = index(color), _checked_key(key)
        if color < 0 and color != UNDEFINED:
            raise errors.MPIError(errors.ERR_ARG, f"color {color} is negative")
        return self._part(_SPLIT, key, (color_of(None if color == UNDEFINED else color),))

    def Split(self, color: int = 0, key: int = 0) -> "Comm":
        """Return a communicator of the ranks that give the same color.

        Args:
            color: Not negative; or `UNDEFINED`, to get a null communicator.
            key: Orders the new ranks. Equal keys keep their old order.
        """
        return self._split(color, key).run()

    def Isplit(self, color: int = 0, key: int = 0) -> "HandleRequest[Comm]":
        """The nonblocking `Split`."""
        return HandleRequest._of(self._split(color, key).start())

    def _split_type(self, split_type: int, key: int, info: InfoLike) -> "PreparedCall[Comm]":
        self._live()
        key, hints = _checked_key(key), hints_of(info)
        if split_type != COMM_TYPE_HW_UNGUIDED:
            color = color_of(hardware.guided_resource(index(split_type), hints))
            return self._part(_SPLIT_TYPE, key, (color, *_OTHER_COLORS))

        def split(parent: CollectiveContext, rows: Rows) -> CollectiveContext | None:
            kind = hardware.largest_divider([row[COLOR:] for row in rows])
            if kind is None:
                return None
            is_writable = bool(info) if isinstance(info, Info) else isinstance(info, dict)
            if is_writable and colors[kind] != NO_COLOR:
                cast(Info, info)[hardware.RESOURCE_KEY] = hardware.KINDS[kind]
            return contexts.split(parent, rows, COLOR + kind)

        colors = tuple(map(color_of, map(hardware.resources().get, hardware.KINDS)))
        return self._part(_SPLIT_TYPE, key, colors, split)

    def Split_type(self, split_type: int, key: int = 0, info: InfoLike = INFO_NULL) -> "Comm":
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
        return self._split_type(split_type, key, info).run()

    def Isplit_type(
        self, split_type: int, key: int = 0, info: InfoLike = INFO_NULL
    ) -> "HandleRequest[Comm]":
        """The nonblocking `Split_type`. `info` gets its name when the result is first read."""
        return HandleRequest._of(self._split_type(split_type, key, info).start())


class IntracommConstructors(CommBase):
    __slots__ = ()

    def _create_group(self, group: Group, tag: int, blocking: bool) -> "Operation[Intracomm]":
        state = self._live()
        members = subset_of(state.coll, group)
        tag = _checked_tag(tag)
        if state.context.is_revoked:
            raise errors.Revoked()
        coll = _parentless_coll(state.coll.id, tag, members, _repeats(state), blocking)
        comm = new_comm(self._class_for(False), coll, state)
        if coll is None or not coll.context.is_fault_tolerant:
            return finished(comm)
        id = derive_id(coll.id, "confirm")  # on a context that the parent's revocation reaches
        return contexts.confirmed(
            CollectiveContext(id, coll.membership, state.coll.communicator), comm
        )

    def Create_group(self, group: Group, tag: int = 0) -> "Intracomm":
        """Like `Create`, but only the group's members need to call it.

        Args:
            group: Part of this communicator's group.
            tag: Tells apart calls that threads make at the same time.
        """
        return block(self._create_group(group, tag, True))

    def Icreate_group(self, group: Group, tag: int = 0) -> "HandleRequest[Intracomm]":
        """The nonblocking `Create_group`."""
        return HandleRequest._of(self._create_group(group, tag, False))

    @classmethod
    def _create_from_group(
        cls,
        group: Group,
        stringtag: str,
        info: InfoLike,
        errhandler: Errhandler | None,
        blocking: bool,
    ) -> "Operation[Intracomm]":
        members, tag = Group._state_of(group).members, text_of(stringtag, "stringtag")
        hints, handler = hints_of(info), cls._handler_or_default(errhandler)
        coll = _parentless_coll(0, tag, members, _repeats_without_parent, blocking)
        comm = new_comm(cls._class_for(False), coll)
        if comm:
            comm._state.hints, comm._state.errhandler = hints, handler
            comm._state.session = group._state.session
        return finished(comm)

    @classmethod
    def Create_from_group(
        cls,
        group: Group,
        stringtag: str = "org.mpi4py",
        info: InfoLike = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "Intracomm":
        """Return a communicator for a group, with no parent. Every member must call it.

        Args:
            group: For example one from a session.
            stringtag: The same on all members. Tells apart calls that are made at the same time.
            info: The communicator's hints.
            errhandler: Its error handler.
        """
        return block(cls._create_from_group(group, stringtag, info, errhandler, True))

    @classmethod
    def Icreate_from_group(
        cls,
        group: Group,
        stringtag: str = "org.mpi4py",
        info: InfoLike = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "HandleRequest[Intracomm]":
        """The nonblocking `Create_from_group`."""
        return HandleRequest._of(cls._create_from_group(group, stringtag, info, errhandler, False))

    def _create_intercomm(
        self, local_leader: int, peer_comm: "Intracomm", remote_leader: int, tag: int
    ) -> "Operation[Intercomm]":
        state = self._live()
        leader = checked_rank(local_leader, state.coll.size, "local leader")

        def find_leaders() -> CollectiveContext:
            peer = self._state_of(peer_comm)
            candidates = peer.coll.remote or peer.coll.local
            other = candidates[checked_rank(remote_leader, len(candidates), "remote leader")]
            return contexts.leaders_coll(
                peer.coll.id, _checked_tag(tag), other, _repeats(peer), peer.coll.communicator
            )

        return start_comm(self._class_for(True), state, contexts.join, leader, find_leaders)

    def Create_intercomm(
        self, local_leader: int, peer_comm: "Intracomm", remote_leader: int, tag: int = 0
    ) -> "Intercomm":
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
    ) -> "HandleRequest[Intercomm]":
        """The nonblocking `Create_intercomm`."""
        return HandleRequest._of(
            self._create_intercomm(local_leader, peer_comm, remote_leader, tag)
        )


class IntercommConstructors(CommBase):
    __slots__ = ()

    def _remote(self) -> tuple[Peer, ...]:
        remote = self._state.coll.remote
        if remote is None:
            raise errors.MPIError(errors.ERR_COMM, "it is not an intercommunicator")
        return remote

    def _merge(self, high: bool) -> "PreparedCall[Intracomm]":
        self._remote()
        state, coll = self._state, self._state.coll
        cls: type[Intracomm] = self._class_for(False)
        row = next_serial(), bool(high)
        return _MERGE.prepare(
            coll, row, lambda rows: new_comm(cls, contexts.merge(coll, rows), state)
        )

    def Merge(self, high: bool = False) -> "Intracomm":
        """Return a communicator of both groups. The side that says `high` gets the higher ranks."""
        return self._merge(high).run()

    def Imerge(self, high: bool = False) -> "HandleRequest[Intracomm]":
        """The nonblocking `Merge`."""
        return HandleRequest._of(self._merge(high).start())

    @classmethod
    def _create_from_groups(
        cls,
        local_group: Group,
        local_leader: int,
        remote_group: Group,
        remote_leader: int,
        stringtag: str,
        info: InfoLike,
        errhandler: Errhandler | None,
    ) -> "Operation[Intercomm]":
        members, tag = Group._state_of(local_group).members, text_of(stringtag, "stringtag")
        hints, handler = hints_of(info), cls._handler_or_default(errhandler)
        session = local_group._state.session
        leader = checked_rank(local_leader, len(members), "local leader") if members else 0
        intercomm = cls._class_for(True)
        base = derive_id(0, "two groups")
        local = contexts.tagged_coll(base, tag, members, _repeats_without_parent)

        def find_leaders() -> CollectiveContext:
            remote = Group._state_of(remote_group).members
            other = remote[checked_rank(remote_leader, len(remote), "remote leader")]
            return contexts.leaders_coll(base, tag, other, _repeats_without_parent)

        async def steps(private: CollectiveContext) -> "Intercomm":
            comm: Intercomm = new_comm(
                intercomm, await contexts.join(private, leader, find_leaders)
            )
            comm._state.hints, comm._state.errhandler = hints, handler
            comm._state.session = session
            return comm

        return (
            finished(new_comm(intercomm, None)) if local is None else start_collective(local, steps)
        )

    @classmethod
    def Create_from_groups(
        cls,
        local_group: Group,
        local_leader: int,
        remote_group: Group,
        remote_leader: int,
        stringtag: str = "org.mpi4py",
        info: InfoLike = INFO_NULL,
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
        info: InfoLike = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> "HandleRequest[Intercomm]":
        """The nonblocking `Create_from_groups`."""
        sides = local_group, local_leader, remote_group, remote_leader
        return HandleRequest._of(cls._create_from_groups(*sides, stringtag, info, errhandler))
