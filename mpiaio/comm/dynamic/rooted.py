"""Steps of a call in which one rank speaks for its group. A failure reaches every rank."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from mpiaio import errors
from mpiaio.collectives import inner
from mpiaio.collectives.team import Team
from mpiaio.runtime import peers, process

T = TypeVar("T")

Members = list[Any]  # exported endpoints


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


async def outcome_at_root(team: Team, root: int, steps: Callable[[], Awaitable[T]]) -> Any:
    try:
        return await steps() if team.rank == root else None
    except Exception as error:
        return error


async def from_root(team: Team, root: int, steps: Callable[[], Awaitable[T]]) -> T:
    """Take steps on the root alone, and give every rank their result or their error."""
    outcome = await outcome_at_root(team, root, steps)
    return cast(T, checked(await inner.bcast(team, outcome, root)))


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
    own = attempt(lambda: introduce_self(tcp, interface))
    return await inner.gather(team, own, root) or []
