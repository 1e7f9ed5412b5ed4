"""The client's half of the handshake that `ports` describes."""

import contextlib
import errno
import hmac
import os
import socket
from typing import Any

from mpiaio import errors
from mpiaio.comm.dynamic import lines
from mpiaio.comm.dynamic.lines import NONCE_SIZE, PROOF_SIZE, Limit, Line
from mpiaio.comm.dynamic.port_names import Address
from mpiaio.runtime import addresses, process
from mpiaiod import unix_sockets

CONNECT_SECONDS = 4
AFTER_REFUSAL_SECONDS = 0.3  # its node has answered, so the port is most likely closed
WITHDRAWAL_SECONDS = 1
# A port hangs up as it closes, but also on a client that is slow to greet it or lost in a crowd.
ATTEMPTS = 5


def _unusable(cause: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_PORT, cause)


async def visit(address: Address, request: object, limit: Limit) -> list[Any]:
    """Wait in line for an Accept's answer. Raises OSError or ERR_PORT."""
    local = address.node == process.own_endpoint().node
    for _ in range(ATTEMPTS):
        line = _reach_here(address, limit) if local else await _reach_afar(address, limit)
        with line, contextlib.suppress(ConnectionError):
            await _greet(line, address.secret)
            await line.send(request)
            return await _wait_in_line(line)
    raise _unusable("the port hangs up: it is overrun, or belongs to another user")


async def _wait_in_line(line: Line) -> list[Any]:
    try:
        return list(await line.receive())
    except TimeoutError:
        # An Accept may be taking this client just now, so the port decides: it answers or closes.
        line.limit = Limit(WITHDRAWAL_SECONDS)
        with contextlib.suppress(OSError):
            line.socket.shutdown(socket.SHUT_WR)
        with contextlib.suppress(OSError):
            return list(await line.receive())
        raise


async def _greet(line: Line, secret: bytes) -> None:
    nonce = os.urandom(NONCE_SIZE)
    await line.write(nonce)
    answer = await line.read(NONCE_SIZE + PROOF_SIZE)
    nonces = nonce + answer[:NONCE_SIZE]
    if not hmac.compare_digest(answer[NONCE_SIZE:], lines.proof(secret, b"port", nonces)):
        raise _unusable("the port is closed: something else answers in its place")
    await line.write(lines.proof(secret, b"client", nonces))


def _reach_here(address: Address, limit: Limit) -> Line:
    try:
        sock = unix_sockets.connect(address.path)
    except (FileNotFoundError, ConnectionError):
        raise _unusable("the port is closed, or its owner has gone") from None
    if (owner := unix_sockets.peer_uid(sock)) != os.geteuid():
        sock.close()
        raise _unusable(f"the port belongs to user {owner}")
    sock.setblocking(False)
    return Line(sock, limit)


async def _reach_afar(address: Address, limit: Limit) -> Line:
    if not address.tcp:
        raise _unusable(
            f"the port is on node {address.node}, and was not opened for other nodes:"
            ' give Open_port the Info key "interface"'
        )
    # Loopback and a container bridge have the same address on every node.
    own = addresses.interface_addresses().values()
    places = [place for place in address.tcp if place[0] not in own] or address.tcp
    patience: float = CONNECT_SECONDS
    tried = []
    for host, number in places:
        try:
            return await _dial(host, number, limit, patience)
        except OSError as error:
            if limit.is_reached():
                raise TimeoutError from None
            if isinstance(error, ConnectionRefusedError):
                patience = AFTER_REFUSAL_SECONDS
            tried.append(f"{host}:{number} ({error.strerror or error})")
    raise _unusable(f"the port is closed, or cannot be reached: tried {', '.join(tried)}")


async def _dial(host: str, number: int, limit: Limit, patience: float) -> Line:
    with contextlib.ExitStack() as undo:
        line = undo.enter_context(Line(socket.socket(addresses.family_of(host)), limit))
        addresses.prepare(line.socket)
        code = line.socket.connect_ex((host, number))
        if code == errno.EINPROGRESS:
            await line.wait(writable=True, at_most=patience)
            code = line.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))
        undo.pop_all()
    return line
