"""How the members of a new communicator agree on its ranks and its context id.

An id is derived from what all of them know already, so most constructors send nothing. The others
are coroutines, which get a private context from `start_collective`.

The engine discards messages for an id whose context has been dropped, so no id may be derived
twice. Each comes from a sequence number of a parent's collectives, or from a count of equal calls.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from mpiaio import errors
from mpiaio._binding import Peer
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import from_root, run_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.engine.context_ids import derive_id
from mpiaio.runtime import peers, process

Members = Sequence[Peer]
# How often each id was asked for, among calls that have no parent to order them.
Repeats = dict[int, Iterator[int]]


def _name(members: Members) -> str:
    """The same text in every process."""
    return " ".join(f"{member.job}:{member.rank}" for member in members)


def coll_of(
    context_id: int, local: Members, remote: Members | None = None
) -> CollectiveContext | None:
    """The context, or None if this process is no member or a side is empty."""
    own = process.own_peer()
    if own not in local or (remote is not None and not remote):
        return None
    return CollectiveContext(context_id, local.index(own), local, remote)


def subgroup_coll(parent: CollectiveContext, members: Members) -> CollectiveContext | None:
    """Collective over the parent, whose ranks may name different, disjoint subsets."""
    return coll_of(derive_id(parent.fork().id, _name(members[:1])), members)


def introduced_context(context_id: int, local: Members, remote: Members) -> CollectiveContext:
    """For two groups that have just learnt of each other."""
    coll = CollectiveContext(context_id, local.index(process.own_peer()), local, remote)
    coll.context.introduce()
    return coll


def _unrepeated(context_id: int, repeats: Repeats) -> int:
    return derive_id(context_id, next(repeats.setdefault(context_id, itertools.count())))


def tagged_coll(
    base: int, tag: int | str, members: Members, repeats: Repeats
) -> CollectiveContext | None:
    """Collective over the members alone, who make calls with equal arguments in the same order."""
    if process.own_peer() not in members:
        return None
    return coll_of(_unrepeated(derive_id(base, tag, _name(members)), repeats), members)


def is_first_side(coll: CollectiveContext) -> bool:
    """True in exactly one of a context's two groups."""
    assert coll.remote is not None
    return _name(coll.local[:1]) < _name(coll.remote[:1])


async def _gather_sides(
    private: CollectiveContext, value: object
) -> tuple[int, list[Any], list[Any] | None]:
    """A fresh id, and the values of the local ranks and of the remote ones."""
    context_id = derive_id(private.id, "result")
    if private.remote is None:
        return context_id, await inner.allgather(private, value), None
    local, remote = inner.allgather(private.local_coll, value), inner.allgather(private, value)
    return context_id, await local, await remote


async def split_by(
    private: CollectiveContext,
    offer: object,
    key: int,
    colors_of: Callable[[list[Any]], list[Hashable]],
) -> CollectiveContext | None:
    """Split by colors that depend on every rank's offer. Those whose color is None join nobody."""
    context_id, local, remote = await _gather_sides(private, (offer, key))
    choices = local + (remote or [])
    colors = colors_of([offer for offer, _ in choices])
    color = colors[private.rank]
    if color is None:
        return None

    def chosen(members: Members, start: int) -> Members:
        ranks = [rank for rank in range(len(members)) if colors[start + rank] == color]
        return [members[rank] for rank in sorted(ranks, key=lambda r: choices[start + r][1])]

    return coll_of(
        derive_id(context_id, repr(color)),
        chosen(private.local, 0),
        None if private.remote is None else chosen(private.remote, len(local)),
    )


async def split(private: CollectiveContext, color: Hashable, key: int) -> CollectiveContext | None:
    return await split_by(private, color, key, list)


async def merge(private: CollectiveContext, high: bool) -> CollectiveContext | None:
    context_id, local, remote = await _gather_sides(private, high)
    assert remote is not None
    assert private.remote is not None
    first = is_first_side(private) if local[0] == remote[0] else remote[0]
    return coll_of(
        context_id, private.local + private.remote if first else private.remote + private.local
    )


def leaders_coll(base: int, tag: int | str, other: Peer, repeats: Repeats) -> CollectiveContext:
    """The context of this process and the other group's leader."""
    own = process.own_peer()
    if other is own:
        raise errors.MPIError(errors.ERR_RANK, "the remote leader is the local leader")
    pair = sorted((own, other), key=lambda leader: (leader.job, leader.rank))
    coll = tagged_coll(derive_id(base, "leaders"), tag, pair, repeats)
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
