"""How the members of a new communicator agree on its ranks and its context id.

An id is derived from what all of them know already, so most constructors send nothing. The others
are coroutines, which get a private team from `start_collective`.

The engine discards messages for an id whose team has been dropped, so no id may be derived twice.
Each comes from a place in a parent's order of collectives, or from a count of equal calls.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from mpiaio import errors
from mpiaio._binding import Endpoint
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import from_root, run_collective
from mpiaio.collectives.team import Team
from mpiaio.engine.context_ids import derive_id
from mpiaio.runtime import peers, process

Members = Sequence[Endpoint]
# How often each id was asked for, among calls that have no parent to order them.
Repeats = dict[int, Iterator[int]]


def _name(members: Members) -> str:
    """The same text in every process."""
    return " ".join(f"{member.job}:{member.rank}" for member in members)


def team_of(context: int, local: Members, remote: Members | None = None) -> Team | None:
    """The team, or None if this process is no member or a side is empty."""
    own = process.own_endpoint()
    if own not in local or (remote is not None and not remote):
        return None
    return Team(context, local.index(own), local, remote)


def subteam(parent: Team, members: Members) -> Team | None:
    """Collective over the parent, whose ranks may name different, disjoint subsets."""
    return team_of(derive_id(parent.fork().id, _name(members[:1])), members)


def _unrepeated(context: int, repeats: Repeats) -> int:
    return derive_id(context, next(repeats.setdefault(context, itertools.count())))


def tagged_team(base: int, tag: int | str, members: Members, repeats: Repeats) -> Team | None:
    """Collective over the members alone, who make calls with equal arguments in the same order."""
    if process.own_endpoint() not in members:
        return None
    return team_of(_unrepeated(derive_id(base, tag, _name(members)), repeats), members)


def is_first_side(team: Team) -> bool:
    """True on exactly one side of an inter-team."""
    assert team.remote is not None
    return _name(team.local[:1]) < _name(team.remote[:1])


async def _gather_sides(private: Team, value: object) -> tuple[int, list[Any], list[Any] | None]:
    """A fresh id, and the values of the local ranks and of the remote ones."""
    context = derive_id(private.id, "result")
    if private.remote is None:
        return context, await inner.allgather(private, value), None
    local, remote = inner.allgather(private.local_team, value), inner.allgather(private, value)
    return context, await local, await remote


async def split_by(
    private: Team, offer: object, key: int, colors_of: Callable[[list[Any]], list[Hashable]]
) -> Team | None:
    """Split by colors that depend on every rank's offer. Those whose color is None join nobody."""
    context, local, remote = await _gather_sides(private, (offer, key))
    choices = local + (remote or [])
    colors = colors_of([offer for offer, _ in choices])
    color = colors[private.rank]
    if color is None:
        return None

    def chosen(members: Members, start: int) -> Members:
        ranks = [rank for rank in range(len(members)) if colors[start + rank] == color]
        return [members[rank] for rank in sorted(ranks, key=lambda r: choices[start + r][1])]

    return team_of(
        derive_id(context, repr(color)),
        chosen(private.local, 0),
        None if private.remote is None else chosen(private.remote, len(local)),
    )


async def split(private: Team, color: Hashable, key: int) -> Team | None:
    return await split_by(private, color, key, list)


async def merge(private: Team, high: bool) -> Team | None:
    context, local, remote = await _gather_sides(private, high)
    assert remote is not None
    assert private.remote is not None
    first = is_first_side(private) if local[0] == remote[0] else remote[0]
    return team_of(
        context, private.local + private.remote if first else private.remote + private.local
    )


def leaders_team(base: int, tag: int | str, other: Endpoint, repeats: Repeats) -> Team:
    """The team of this process and the other group's leader."""
    own = process.own_endpoint()
    if other is own:
        raise errors.MPIError(errors.ERR_RANK, "the remote leader is the local leader")
    pair = sorted((own, other), key=lambda leader: (leader.job, leader.rank))
    team = tagged_team(derive_id(base, "leaders"), tag, pair, repeats)
    assert team is not None
    return team


async def join(private: Team, leader: int, find_leaders: Callable[[], Team]) -> Team | None:
    """The inter-team of two groups whose leaders can reach each other.

    Only the leader calls `find_leaders`. If it fails, so does its whole group.
    """

    async def trade_groups(leaders: Team) -> tuple[int, list[Any]]:
        sides = await inner.allgather(leaders, peers.export_endpoints(private.local))
        return derive_id(leaders.id, "joined"), sides[1 - leaders.rank]

    context, exported = await from_root(
        private, leader, lambda: run_collective(find_leaders(), trade_groups)
    )
    remote = peers.import_endpoints(exported)
    if not set(remote).isdisjoint(private.local):
        raise errors.MPIError(errors.ERR_GROUP, "the groups of an intercommunicator overlap")
    return team_of(context, private.local, remote)
