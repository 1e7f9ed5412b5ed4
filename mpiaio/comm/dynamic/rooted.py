"""Steps of a call in which one rank speaks for its group. A failure reaches every rank.

Each rank talks with the root alone, on a private team. A collective would fail on only some ranks
when a member is gone, and the others would wait for those in the next step.
"""

import pickle
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from mpiaio import errors
from mpiaio.collectives.team import Team
from mpiaio.engine.channel import Channel
from mpiaio.runtime import peers, process

T = TypeVar("T")

Members = list[Any]  # exported endpoints

_TAG = 0


def nodes_of(members: Members) -> set[str]:
    return {node for _, _, node, _ in members}


def attempt(work: Callable[[], T]) -> T | Exception:
    """An error becomes a value, which can be sent to the other ranks."""
    try:
        return work()
    except OSError as error:
        return errors.MPIError(errors.ERR_OTHER, str(error))
    except Exception as error:
        return error


def checked(outcome: T | Exception) -> T:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def gather(team: Team, root: int, value: object) -> list[Any]:
    """At the root: each rank's value, or an error in the place of a rank that is gone."""
    channel = Channel(team.id, team.rank, team.local)
    if team.rank != root:
        channel.send(pickle.dumps(value), root, _TAG)
        return []
    values = []
    for rank in range(team.size):
        try:
            values.append(value if rank == root else await _hear(channel, rank))
        except errors.MPIError as error:
            values.append(error)
    return values


async def bcast(team: Team, root: int, value: object) -> Any:
    """The root's value, for each rank that is still there."""
    channel = Channel(team.id, team.rank, team.local)
    if team.rank != root:
        return await _hear(channel, root)
    data = pickle.dumps(value)
    for rank in range(team.size):
        if rank != root:
            channel.send(data, rank, _TAG)
    return value


async def _hear(channel: Channel, rank: int) -> Any:
    return pickle.loads(memoryview(await channel.recv_payload(rank, _TAG)))


async def outcome_at_root(team: Team, root: int, steps: Callable[[], Awaitable[T]]) -> Any:
    try:
        return await steps() if team.rank == root else None
    except Exception as error:
        return error


async def from_root(team: Team, root: int, steps: Callable[[], Awaitable[T]]) -> T:
    """Take steps on the root alone, and give every rank their result or their error."""
    outcome = await outcome_at_root(team, root, steps)
    return cast(T, checked(await bcast(team, root, outcome)))


def introduce_self(tcp: bool, interface: str | None = None) -> Any:
    """This process in exported form, reachable from other nodes too if `tcp`."""
    if tcp:
        peers.listen_on_tcp(interface)
    return peers.export_endpoints([process.own_endpoint()])[0]


async def introductions(
    team: Team, root: int, tcp: bool, interface: str | None = None
) -> list[Any | Exception]:
    """At the root: how to reach each rank, or why not. An interface is one of the root's node."""
    if team.local[root].node != process.own_endpoint().node:
        interface = None
    return await gather(team, root, attempt(lambda: introduce_self(tcp, interface)))
