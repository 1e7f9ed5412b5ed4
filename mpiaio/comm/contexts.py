"""How the members of a new communicator agree on its ranks and its context id.

An id is derived from what all of them know already, so most constructors send nothing. The others
send a row of integers from each rank, except where a group is new to some of them.

The engine discards messages for an id whose context has been dropped, so no id may be derived
twice. Each comes from a sequence number of a parent's collectives, from a count of equal calls, or
from a serial number that the parent's first rank has sent.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mpiaio import errors
from mpiaio._binding import Context, Operation, Peer, finished, is_in_compiled_call
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import from_root, run_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.inner import Rows
from mpiaio.collectives.membership import Members, membership_of
from mpiaio.engine.context_ids import derive_id, next_serial
from mpiaio.runtime import peers, process

T = TypeVar("T")

# How often each id was asked for, among calls that have no parent to order them.
Repeats = dict[int, Iterator[int]]

# The columns of the rows that the ranks of a split send. The key of a merge is its `high`.
SERIAL, KEY, COLOR = range(3)
NO_COLOR = 0  # of a rank that joins nobody


synchronize_for_python = False  # the drop-in sets it


def synchronize(parent: CollectiveContext) -> None:
    """For a blocking constructor that sends nothing, before it takes the parent's sequence number.

    MPICH's constructors communicate, and programs that were written for it count on that to keep
    one phase's messages from the next. So for those programs, the call waits for all members.
    """
    if synchronize_for_python or is_in_compiled_call():
        parent.await_everyone()


def confirmed(coll: CollectiveContext, made: T) -> Operation[T]:
    """The end of a constructor that sends nothing. In a fault-tolerant context it is a barrier.

    Otherwise a rank could go on to wait, on the new communicator, for one that has seen a death and
    so never makes it. That one could revoke only the parent.
    """
    if not coll.context.is_fault_tolerant:
        return finished(made)
    barrier: Operation[Any] = inner.barrier(coll)
    inner.finish_with(barrier, lambda _: made)
    return barrier


def watch_revocation(coll: CollectiveContext) -> Operation[Any]:
    """A receive that nothing matches, and that fails when the communicator is revoked."""
    id = derive_id(0, "revocation watch", next_serial())
    return Context(id, 0, [process.own_peer()], coll.communicator).recv_payload(0, 0)


def color_of(name: int | str | None) -> int:
    """The 64-bit color for a number or a name of any length."""
    return NO_COLOR if name is None else derive_id(0, name)


def subgroup_coll(parent: CollectiveContext, members: Members) -> CollectiveContext | None:
    """Collective over the parent, whose ranks may name different, disjoint subsets."""
    if members == parent.local:
        return parent.duplicate()
    sequence = parent.next_sequence_number()
    if parent.local[parent.rank] not in members:
        return None
    return CollectiveContext(derive_id(parent.id, sequence, members[0]), membership_of(members))


def introduced_context(
    context_id: int, local: Sequence[Peer], remote: Sequence[Peer]
) -> CollectiveContext:
    """For two groups that have just learnt of each other."""
    coll = CollectiveContext(context_id, membership_of(tuple(local), tuple(remote)))
    coll.context.introduce()
    return coll


def tagged_coll(
    base: int, tag: object, members: Members, repeats: Repeats, communicator: int = 0
) -> CollectiveContext | None:
    """Collective over the members alone, who make calls with equal arguments in the same order."""
    if process.own_peer() not in members:
        return None
    call = derive_id(base, "tagged", tag, members)
    repeat = next(repeats.get(call) or repeats.setdefault(call, itertools.count()))
    return CollectiveContext(derive_id(call, repeat), membership_of(members), communicator)


def is_first_side(coll: CollectiveContext) -> bool:
    """True in exactly one of a context's two groups."""
    return coll.membership.ours.start == 0


def split(parent: CollectiveContext, rows: Rows, column: int = COLOR) -> CollectiveContext | None:
    """The context of the ranks with this one's color. None if it has none, or a side is empty."""
    membership = parent.membership
    color = rows[membership.place][column]
    if color == NO_COLOR:
        return None
    local, remote = _sorted_by_key(membership.everyone, membership.ours, rows, column, color), None
    if membership.theirs is not None:
        remote = _sorted_by_key(membership.everyone, membership.theirs, rows, column, color)
        if not remote:
            return None
    context_id = derive_id(parent.id, "split", rows[0][SERIAL], color)
    return CollectiveContext(context_id, membership_of(local, remote))


def _sorted_by_key(
    everyone: Members, places: range, rows: Rows, column: int, color: int
) -> Members:
    chosen = [(rows[at][KEY], at, everyone[at]) for at in places if rows[at][column] == color]
    chosen.sort()
    return tuple([member for _, _, member in chosen])


def merge(parent: CollectiveContext, rows: Rows) -> CollectiveContext:
    """The sides stay in the order of `everyone`, unless the first alone says `high`."""
    members = parent.membership.everyone
    second = parent.size if is_first_side(parent) else parent.partners  # where that side begins
    if rows[0][KEY] > rows[second][KEY]:
        members = members[second:] + members[:second]
    return CollectiveContext(derive_id(parent.id, "merge", rows[0][SERIAL]), membership_of(members))


def leaders_coll(
    base: int, tag: int | str, other: Peer, repeats: Repeats, communicator: int = 0
) -> CollectiveContext:
    """The context of this process and the other group's leader."""
    own = process.own_peer()
    if other is own:
        raise errors.MPIError(errors.ERR_RANK, "the remote leader is the local leader")
    pair = (own, other) if (own.job, own.rank) < (other.job, other.rank) else (other, own)
    coll = tagged_coll(base, ("leaders", tag), pair, repeats, communicator)
    assert coll is not None
    return coll


async def join(
    private: CollectiveContext, leader: int, find_leaders: Callable[[], CollectiveContext]
) -> CollectiveContext | None:
    """The context of two groups whose leaders can reach each other.

    Only the leader calls `find_leaders`. If it fails, so does its whole group.
    """

    async def trade_groups(leaders: CollectiveContext) -> tuple[int, list[Any]]:
        sides = await inner.allgather(leaders, peers.export_peers(private.local))
        return derive_id(leaders.id, "joined"), sides[1 - leaders.rank]

    context_id, exported = await from_root(
        private, leader, lambda: run_collective(find_leaders(), trade_groups)
    )
    remote = peers.import_peers(exported)
    if not set(remote).isdisjoint(private.local):
        raise errors.MPIError(errors.ERR_GROUP, "the groups of an intercommunicator overlap")
    return introduced_context(context_id, private.local, remote) if remote else None
