"""Accept and Connect, as the two groups carry them out. Only their roots use the port.

The accepting root answers a client's request with one of:

    ["welcome", context, members]   the new communicator's id, and the server's ranks
    ["listen"]                      ask again, with ranks that can be reached from other nodes
    ["refused", cause]
"""

import contextlib
import os
from functools import partial
from typing import Any

from mpiaio import errors
from mpiaio._binding import Operation
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.contexts import introduced_context
from mpiaio.comm.dynamic import ports
from mpiaio.comm.dynamic.arguments import export_group
from mpiaio.comm.dynamic.attempts import Arguments, Attempt, AttemptQueue, PortCall, Steps
from mpiaio.comm.dynamic.ports import Client
from mpiaio.comm.state import CommBase
from mpiaio.engine import control_thread
from mpiaio.engine.context_ids import derive_id
from mpiaio.objects.info import InfoLike
from mpiaio.runtime import descriptors, peers, process
from mpiaio.runtime.streams import Deadline

ANSWER_SECONDS = 2  # for a client to make room for an answer that the socket does not hold

# All communicators of this process alone share these, so any of them gets what another left.
_own_queues: dict[Steps, AttemptQueue] = {}


def call(steps: Steps, handle: CommBase, port_name: object, info: InfoLike, root: int) -> PortCall:
    comm = handle._live()
    coll = comm.coll
    coll.role(root)
    new_queue = partial(AttemptQueue, coll, int(root), steps, handle._class_for(True))
    if coll.size == 1:
        queue = _own_queues.get(steps) or _own_queues.setdefault(steps, new_queue())
    else:
        queue = comm.cached((steps, int(root)), new_queue)
    # Here and not on the control thread, since it may wait for a daemon to start. If it fails,
    # `export_group` tries again, and raises on every rank.
    with contextlib.suppress(OSError):
        process.connections().listen()
    return PortCall(queue, comm, port_name, info)


def close_port(name: str) -> Operation[None]:
    closed = ports.find(name, and_forget=True).close()
    if queue := _own_queues.get(accept):
        control_thread.call_soon(lambda: queue.forget(name))
    return closed


async def accept(attempt: Attempt) -> CollectiveContext:
    while True:
        with contextlib.ExitStack() as cleanup:
            if coll := await _accept_next(attempt, cleanup):
                return coll


async def _accept_next(attempt: Attempt, cleanup: contextlib.ExitStack) -> CollectiveContext | None:
    """None if the client left before it was welcomed."""
    coll = attempt.coll
    client: Client

    async def choose() -> tuple[peers.Exported, str | None]:
        nonlocal client
        client, interface = await _next_fit_client(attempt)
        cleanup.enter_context(client.stream)
        return client.members, interface

    exported, interface = await attempt.from_root(choose)
    spread = len(attempt.nodes | peers.nodes_of(exported)) > 1
    members = await export_group(coll, attempt.root, spread, interface)
    remote = peers.import_peers(exported)

    async def welcome() -> int | None:
        context_id = derive_id(0, os.urandom(16))
        return context_id if await _answer(client, "welcome", context_id, members) else None

    context_id = await attempt.from_root(welcome)
    return None if context_id is None else introduced_context(context_id, coll.local, remote)


async def _next_fit_client(attempt: Attempt) -> tuple[Client, str | None]:
    own = {(member.job, member.rank) for member in attempt.coll.local}
    while True:
        arguments, deadline = await attempt.next_call()
        try:
            port = ports.find(arguments.port)
            client = await deadline.bound(ports.PendingAccept(port, deadline.remaining()))
        except (TimeoutError, errors.MPIError) as error:
            if deadline.cancelled:  # if its port was then closed, that is no later call's error
                continue
            if isinstance(error, errors.MPIError):
                raise
            detail = f"no client came within {arguments.timeout:g} s"
            if port.last_refusal is not None:
                detail += f", and the last one was refused: {port.last_refusal}"
            raise errors.MPIError(errors.ERR_PORT, detail) from None
        if not own.isdisjoint((job, rank) for job, rank, _, _ in client.members):
            await _answer(client, "refused", "a process cannot both accept and connect")
        elif len(attempt.nodes | peers.nodes_of(client.members)) > 1 and not client.on_tcp:
            await _answer(client, "listen")
        else:
            return client, port.interface
        client.stream.close()


async def _answer(client: Client, *answer: object) -> bool:
    """False if the client has left, or has begun to withdraw."""
    client.stream.deadline = Deadline(ANSWER_SECONDS)
    with contextlib.suppress(OSError):
        if not client.stream.is_readable():
            await client.stream.send(answer)
            return True
    return False


async def connect(attempt: Attempt) -> CollectiveContext:
    coll, asked_to_listen = attempt.coll, False
    while True:
        match await _ask_server(attempt, asked_to_listen):
            case ["welcome", context_id, exported]:
                return introduced_context(context_id, coll.local, peers.import_peers(exported))
            case answer:
                asked_to_listen = answer == ["listen"]


async def _ask_server(attempt: Attempt, asked_to_listen: bool) -> list[Any] | None:
    """The server's answer, or None if the root's call was cancelled."""
    arguments: Arguments
    deadline: Deadline
    address: ports.PortAddress

    async def choose_transport() -> tuple[bool, str | None]:
        nonlocal arguments, deadline, address
        arguments, deadline = await attempt.next_call()
        address = ports.address_of(arguments.port)
        spread = bool(address.tcp) and attempt.nodes != {address.node}
        return spread or asked_to_listen, arguments.interface

    on_tcp, interface = await attempt.from_root(choose_transport)
    members = await export_group(attempt.coll, attempt.root, on_tcp, interface)

    async def ask() -> list[Any] | None:
        try:
            answer = await ports.call(address, (members, on_tcp), deadline)
        except (OSError, errors.MPIError) as error:
            if deadline.cancelled:
                return None
            raise _connect_error(error, arguments, deadline) from None
        if answer[0] == "refused":
            raise errors.MPIError(errors.ERR_PORT, answer[1])
        return answer

    return await attempt.from_root(ask)


def _connect_error(error: Exception, arguments: Arguments, deadline: Deadline) -> errors.MPIError:
    if isinstance(error, errors.MPIError):
        return error
    if descriptors.is_shortage(error):
        detail = f"cannot connect: {descriptors.describe(error)}"
    elif deadline.has_passed():
        detail = f"nobody accepted within {arguments.timeout:g} s"
    else:
        detail = f"the port is closed, or cannot be reached: {descriptors.describe(error)}"
    return errors.MPIError(errors.ERR_PORT, detail)


process.on_world(_own_queues.clear)
