"""An open port: it checks those who come, and keeps them in line until an Accept takes them.

    client                                  port
    nonce                             ->
                                      <-    nonce, proof of the secret
    proof, then who its ranks are     ->
                                      <-    "welcome", "listen" or "refused", from an Accept

Until its proof holds, a client's bytes have fixed sizes and are not parsed. After its ranks it
says nothing, so no Accept ever waits for one. A port's state belongs to the background thread.
"""

import contextlib
import hmac
import os
import socket
from functools import partial
from typing import NamedTuple

from mpiaio import errors
from mpiaio.comm.dynamic import lines, port_names
from mpiaio.comm.dynamic.arguments import running_job
from mpiaio.comm.dynamic.lines import NONCE_SIZE, PROOF_SIZE, Limit, Line
from mpiaio.comm.dynamic.rooted import Members
from mpiaio.engine import background
from mpiaio.engine.operation import Operation, start
from mpiaio.requests import idleness
from mpiaio.runtime import addresses, peers, process
from mpiaio.runtime.bootstrap import daemon_client
from mpiaio.runtime.connections import allow_descriptors
from mpiaiod import places, unix_sockets

GREETING_SECONDS = 10
MOST_STRANGERS = 128  # on TCP, where anyone can call: they must not use up the descriptors
MOST_ADDRESSES = 16  # so that the name stays short
SHORTAGE_PAUSE_SECONDS = 0.2

_open: dict[str, "Port"] = {}


class Client(NamedTuple):
    line: Line
    members: Members
    on_tcp: bool  # its ranks can be reached from other nodes


class Taking(Operation[Client | None]):
    """The next client, or None when the time is up or on `give_up`."""

    def __init__(self, port: "Port", seconds: float | None) -> None:
        self._port = port
        background.call_soon(partial(port.add_taker, self))
        if seconds is not None:
            timer = background.call_later(seconds, self.give_up)
            self.notify(lambda _: timer.cancel())

    def give_up(self) -> None:
        background.call_soon(partial(self._port.remove_taker, self))


class Port:
    def __init__(self, interface: str | None) -> None:
        self.interface = interface
        self._secret = os.urandom(32)
        self._path = daemon_client.port_path(running_job())
        self._listeners: list[socket.socket] = []
        self._newcomers: set[Line] = set()  # in their handshake
        self._strangers: dict[Line, None] = {}  # those on TCP; the oldest first, as in all below
        self._clients: dict[Line, Client] = {}
        self._takers: dict[Taking, None] = {}
        self._closed = False
        with contextlib.ExitStack() as undo:
            tcp = self._open_to_other_nodes(undo) if interface or peers.spans_nodes() else []
            self._listeners.append(unix_sockets.listen(self._path))
            undo.pop_all()
        node = process.own_endpoint().node
        self.name = port_names.name_of(port_names.Address(self._secret, node, self._path, tcp))
        for listener in self._listeners:
            lines.sockets.add(listener)
            listener.setblocking(False)
            background.call_soon(partial(self._watch, listener))

    def _open_to_other_nodes(self, undo: contextlib.ExitStack) -> list[tuple[str, int]]:
        bound, offered = addresses.choose(self.interface, process.job().launcher_route)
        listener = undo.enter_context(addresses.listen(bound))
        self._listeners.append(listener)
        return [(address, listener.getsockname()[1]) for address in offered[:MOST_ADDRESSES]]

    def _watch(self, listener: socket.socket) -> None:
        if not self._closed:
            background.watch(listener.fileno(), partial(self._let_in, listener))

    def _let_in(self, listener: socket.socket) -> None:
        try:
            sock = listener.accept()[0]
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # out of descriptors: the client waits in the kernel's queue
            background.unwatch(listener.fileno())
            background.call_later(SHORTAGE_PAUSE_SECONDS, partial(self._watch, listener))
            return
        line = Line(sock, Limit(GREETING_SECONDS))
        if sock.family != socket.AF_UNIX:
            self._add_stranger(line)
        elif unix_sockets.peer_uid(sock) != os.geteuid():
            line.close()
            return
        self._newcomers.add(line)
        allow_descriptors(len(self._newcomers) + len(self._clients))
        greeting = start(self._greet(line))
        greeting.then(lambda _: background.call_soon(partial(self._greeted, line, greeting)))

    def _add_stranger(self, line: Line) -> None:
        if len(self._strangers) >= MOST_STRANGERS:
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.limit.call_off()
        self._strangers[line] = None

    async def _greet(self, line: Line) -> Client | None:
        if line.socket.family != socket.AF_UNIX:
            addresses.prepare(line.socket)
        line.socket.setblocking(False)
        nonce = os.urandom(NONCE_SIZE)
        nonces = await line.read(NONCE_SIZE) + nonce
        await line.write(nonce + lines.proof(self._secret, b"port", nonces))
        expected = lines.proof(self._secret, b"client", nonces)
        if not hmac.compare_digest(await line.read(PROOF_SIZE), expected):
            return None
        match await line.receive():
            case [members, bool(on_tcp)] if peers.are_exported(members):
                return Client(line, members, on_tcp)
        return None

    def _greeted(self, line: Line, greeting: Operation[Client | None]) -> None:
        self._newcomers.remove(line)
        self._strangers.pop(line, None)
        if self._closed or greeting.error is not None or not (client := greeting.result()):
            line.close()
            return
        self._clients[line] = client
        background.watch(line.socket.fileno(), partial(self._check_on, line))
        self._pair()

    def _check_on(self, line: Line) -> None:
        if not line.is_quiet():
            self._dequeue(line).line.close()

    def _dequeue(self, line: Line) -> Client:
        background.unwatch(line.socket.fileno())
        return self._clients.pop(line)

    def add_taker(self, taker: Taking) -> None:
        self._takers[taker] = None
        self._pair()

    def remove_taker(self, taker: Taking) -> None:
        self._takers.pop(taker, None)
        taker.finish(None)

    def _pair(self) -> None:
        while self._takers and (self._clients or self._closed):
            taker = next(iter(self._takers))
            del self._takers[taker]
            if self._closed:
                taker.fail(errors.MPIError(errors.ERR_PORT, "the port was closed"))
            else:
                taker.finish(self._dequeue(next(iter(self._clients))))

    def close(self) -> None:
        self._closed = True
        idleness.open_ports.discard(self)
        places.remove(self._path)
        for listener in self._listeners:
            background.unwatch(listener.fileno())
            lines.discard(listener)
        for line in self._newcomers:
            line.limit.call_off()
        for line in list(self._clients):
            self._dequeue(line).line.close()
        self._pair()


def open_port(interface: str | None) -> str:
    try:
        port = Port(interface)
    except OSError as error:
        raise errors.MPIError(errors.ERR_PORT, f"cannot open a port: {error}") from None
    _open[port.name] = port
    idleness.open_ports.add(port)
    return port.name


def find(name: str, and_forget: bool = False) -> Port:
    if port := _open.pop(name, None) if and_forget else _open.get(name):
        return port
    port_names.address_of(name)
    raise errors.MPIError(errors.ERR_PORT, "the port is closed, or another process opened it")


def _close_all() -> None:
    while _open:
        background.call_soon(_open.popitem()[1].close)


process.on_world(_open.clear)
process.on_world(idleness.open_ports.clear)
process.on_finalize(_close_all)
