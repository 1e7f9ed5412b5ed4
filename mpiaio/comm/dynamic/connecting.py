"""Accept and Connect, as the two groups carry them out. Only their roots use the port."""

import contextlib
import os
from typing import Any

from mpiaio import errors
from mpiaio.collectives.team import Team
from mpiaio.comm.dynamic import port_names, ports, rooted, visits
from mpiaio.comm.dynamic.lines import Limit
from mpiaio.comm.dynamic.meetings import Call, Conduct, Lobby, Meeting, Wish
from mpiaio.comm.dynamic.ports import Client
from mpiaio.comm.dynamic.rooted import Members
from mpiaio.comm.state import CommState
from mpiaio.engine import background
from mpiaio.engine.context_ids import derive_id
from mpiaio.engine.operation import Operation
from mpiaio.objects.info import Info
from mpiaio.runtime import peers, process

ANSWER_SECONDS = 2  # for a client to make room for an answer that the socket does not hold

# All communicators of this process alone share these, so any of them gets what another left.
_own_lobbies: dict[Conduct, Lobby] = {}


def call(conduct: Conduct, comm: CommState, port_name: object, info: Info, root: int) -> Call:
    team = comm.team
    team.role(root)
    if team.size == 1:
        lobby = _own_lobbies.setdefault(conduct, Lobby(team, root, conduct))
    else:
        lobby = comm.cached((conduct, int(root)), lambda: Lobby(team, int(root), conduct))
    process.connections().listen()  # here, since it may wait for a daemon to start
    return Call(lobby, comm, port_name, info)


def close_port(name: str) -> Operation[None]:
    port = ports.find(name, and_forget=True)
    closed: Operation[None] = Operation()

    def close() -> None:
        port.close()
        if lobby := _own_lobbies.get(accept):
            lobby.forget(name)
        closed.finish()

    background.call_soon(close)
    return closed


async def accept(meeting: Meeting) -> Team:
    while True:
        with contextlib.ExitStack() as cleanup:
            if team := await _receive_client(meeting, cleanup):
                return team


async def _receive_client(meeting: Meeting, cleanup: contextlib.ExitStack) -> Team | None:
    """None if the client left before it was welcomed."""
    team = meeting.team
    client: Client

    async def choose() -> tuple[Members, str | None]:
        nonlocal client
        client, interface = await _next_fit_client(meeting)
        cleanup.enter_context(client.line)
        return client.members, interface

    exported, interface = await meeting.from_root(choose)
    spread = len(meeting.nodes | rooted.nodes_of(exported)) > 1
    members = await rooted.introductions(team, meeting.root, spread, interface)
    guests = peers.import_endpoints(exported)

    async def welcome() -> int | None:
        context = derive_id(0, os.urandom(16))
        welcomed = await _answer(client, "welcome", context, list(map(rooted.checked, members)))
        return context if welcomed else None

    context = await meeting.from_root(welcome)
    return None if context is None else Team(context, team.rank, team.local, guests)


async def _next_fit_client(meeting: Meeting) -> tuple[Client, str | None]:
    own = {(member.job, member.rank) for member in meeting.team.local}
    while True:
        wish, limit = await meeting.turn()
        try:
            port = ports.find(wish.port)
            client = await limit.bound(ports.Taking(port, limit.remaining()))
        except (TimeoutError, errors.MPIError) as error:
            if limit.called_off:  # as when the port is closed next: that is no later call's error
                continue
            raise _explain(error, wish, limit, "no client came") from None
        if not own.isdisjoint((job, rank) for job, rank, _, _ in client.members):
            await _answer(client, "refused", "a process cannot both accept and connect")
        elif len(meeting.nodes | rooted.nodes_of(client.members)) > 1 and not client.on_tcp:
            await _answer(client, "listen")
        else:
            return client, port.interface
        client.line.close()


async def _answer(client: Client, *answer: object) -> bool:
    client.line.limit = Limit(ANSWER_SECONDS)
    with contextlib.suppress(OSError):
        if client.line.is_quiet():
            await client.line.send(answer)
            return True
    return False


async def connect(meeting: Meeting) -> Team:
    team, asked_to_listen = meeting.team, False
    while True:
        match await _call_on_server(meeting, asked_to_listen):
            case ["welcome", context, exported]:
                return Team(context, team.rank, team.local, peers.import_endpoints(exported))
            case ["refused", cause]:
                raise errors.MPIError(errors.ERR_PORT, cause)
            case answer:
                asked_to_listen = answer == ["listen"]


async def _call_on_server(meeting: Meeting, asked_to_listen: bool) -> list[Any] | None:
    """The server's answer, or None if the root's call was cancelled."""
    wish: Wish
    limit: Limit
    address: port_names.Address

    async def plan() -> tuple[bool, str | None]:
        nonlocal wish, limit, address
        wish, limit = await meeting.turn()
        address = port_names.address_of(wish.port)
        spread = bool(address.tcp) and meeting.nodes != {address.node}
        return spread or asked_to_listen, wish.interface

    on_tcp, interface = await meeting.from_root(plan)
    members = await rooted.introductions(meeting.team, meeting.root, on_tcp, interface)

    async def visit() -> list[Any] | None:
        try:
            return await visits.visit(address, (list(map(rooted.checked, members)), on_tcp), limit)
        except (OSError, errors.MPIError) as error:
            if limit.called_off:
                return None
            raise _explain(error, wish, limit, "nobody accepted") from None

    return await meeting.from_root(visit)


def _explain(error: Exception, wish: Wish, limit: Limit, if_late: str) -> errors.MPIError:
    if isinstance(error, errors.MPIError):
        return error
    if limit.is_reached():
        return errors.MPIError(errors.ERR_PORT, f"{if_late} within {wish.timeout:g} s")
    return errors.MPIError(errors.ERR_PORT, f"the port was closed, or cannot be used: {error}")


process.on_world(_own_lobbies.clear)
