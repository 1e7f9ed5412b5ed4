"""Ports: their names, the queue of clients at an open one, and how a client reaches it.

A client's request, on an authenticated stream, is its ranks in exported form. It then sends nothing
more, so an Accept never waits for a client. The answer comes from the Accept that takes it: see
`connecting`. A port's state belongs to the control thread.
"""

import base64
import contextlib
import os
import zlib
from collections import OrderedDict
from functools import partial
from typing import Any, NamedTuple

import msgpack

from mpiaio import errors
from mpiaio._binding import Operation, start
from mpiaio.comm.dynamic.arguments import running_job
from mpiaio.engine import control_thread
from mpiaio.runtime import descriptors, handshake, interfaces, peers, process, streams
from mpiaio.runtime.bootstrap import daemon_client
from mpiaio.runtime.handshake import Key
from mpiaio.runtime.listeners import Listener, TcpListener, UnixListener
from mpiaio.runtime.streams import Deadline, Stream, UnixAddress
from mpiaiod import places

MOST_ADDRESSES = 16  # so that the name stays short
HEADROOM = 12  # descriptors that waiting clients must leave for the links of an accepted one
# A refusal comes from the port's node, so the port is most likely closed.
CONNECT_SECONDS_ONCE_REFUSED = 0.3

_PREFIX = "mpiaio1:"
_CHECKSUM_SIZE = 4
_KEY_NAME = b"port"

_open: dict[bytes, "Port"] = {}  # by secret, since C programs get shorter names


class PortAddress(NamedTuple):
    """What a port's name encodes, as one word that a shell leaves alone."""

    secret: bytes
    node: str
    path: str
    alias: str  # see `UnixAddress`
    tcp: list[tuple[str, int]]  # the best first

    @property
    def name(self) -> str:
        body: bytes = msgpack.packb(self, unicode_errors="surrogateescape")
        checksum = zlib.crc32(body).to_bytes(_CHECKSUM_SIZE)
        return _PREFIX + base64.urlsafe_b64encode(body + checksum).decode().rstrip("=")

    @property
    def key(self) -> Key:
        return Key(self.secret, _KEY_NAME)


def address_of(name: str) -> PortAddress:
    """The checksum keeps a garbled name from leading to some other socket."""
    with contextlib.suppress(ValueError, TypeError):
        body = base64.urlsafe_b64decode(name.removeprefix(_PREFIX) + "==")[:-_CHECKSUM_SIZE]
        address = PortAddress(*msgpack.unpackb(body, unicode_errors="surrogateescape"))
        if address.name == name:
            return address
    # No more of it is shown, since it may hold most of a secret.
    shown = repr(name[: len(_PREFIX)] + "..." if name.startswith(_PREFIX) else name[:40])
    detail = f"{shown} is garbled, or is not a name that Open_port gave"
    raise errors.MPIError(errors.ERR_PORT, detail)


class Client(NamedTuple):
    stream: Stream
    members: peers.Exported
    on_tcp: bool  # its ranks can be reached from other nodes


class PendingAccept(Operation[Client | None]):
    """The next client, or None when the time is up or on `give_up`."""

    def __init__(self, port: "Port", seconds: float | None) -> None:
        self._port = port
        control_thread.call_soon(partial(port.add_accept, self))
        if seconds is not None:
            timer = control_thread.call_later(seconds, self.give_up)
            self.notify(lambda _: timer.cancel())

    def give_up(self) -> None:
        control_thread.call_soon(partial(self._port.remove_accept, self))


class Port:
    def __init__(self, interface: str | None) -> None:
        self.interface = interface
        self.last_refusal: str | None = None  # why, if the latest client was refused
        # Both are queues, the oldest first, from which any entry can leave.
        self._clients: OrderedDict[Stream, Client] = OrderedDict()
        self._accepts: OrderedDict[PendingAccept, None] = OrderedDict()
        self._closed = False
        self.secret = secret = os.urandom(32)
        self._key = Key(secret, _KEY_NAME)
        self._path = daemon_client.port_path(running_job())
        unix = UnixListener(self._path, self._admit, HEADROOM)
        self._listeners: list[Listener] = [unix]
        try:
            tcp = self._listen_on_tcp() if interface or peers.spans_nodes() else []
        except BaseException:
            self.close()
            raise
        self.name = PortAddress(secret, process.own_peer().node, *unix.address, tcp).name

    def _listen_on_tcp(self) -> list[tuple[str, int]]:
        bound, offered = interfaces.choose(self.interface, process.job().launcher_route)
        listener = TcpListener(bound, offered[:MOST_ADDRESSES], self._admit, HEADROOM)
        self._listeners.append(listener)
        return listener.addresses

    async def _admit(self, stream: Stream) -> None:
        match await handshake.read_request(stream, self._key):
            case [members, bool(on_tcp)] if peers.are_exported(members) and not self._closed:
                self.last_refusal = stream.shortage
                if stream.shortage is None:
                    return self._enqueue(Client(stream, members, on_tcp))
                await stream.send(["refused", f"the server takes no client: {stream.shortage}"])
        stream.close()

    def _enqueue(self, client: Client) -> None:
        self._clients[client.stream] = client
        control_thread.watch(
            client.stream.socket.fileno(), partial(self._drop_if_left, client.stream)
        )
        self._match()

    def _drop_if_left(self, stream: Stream) -> None:
        if stream.is_readable():
            self._dequeue(stream).stream.close()

    def _dequeue(self, stream: Stream) -> Client:
        control_thread.unwatch(stream.socket.fileno())
        return self._clients.pop(stream)

    def add_accept(self, accept: PendingAccept) -> None:
        self._accepts[accept] = None
        self._match()

    def remove_accept(self, accept: PendingAccept) -> None:
        self._accepts.pop(accept, None)
        accept.finish(None)

    def _match(self) -> None:
        while self._accepts and (self._clients or self._closed):
            accept, _ = self._accepts.popitem(last=False)
            if self._closed:
                accept.fail(errors.MPIError(errors.ERR_PORT, "the port was closed"))
            else:
                accept.finish(self._dequeue(next(iter(self._clients))))

    def close(self) -> Operation[None]:
        """From any thread."""
        closed: Operation[None] = Operation()
        places.remove(self._path)
        control_thread.call_soon(lambda: start(self._close(closed)).then(Operation.result))
        return closed

    async def _close(self, closed: Operation[None]) -> None:
        self._closed = True
        control_thread.pending_work.discard(self)
        self._match()
        for listener in self._listeners:
            await listener.stop()
        # Last, so that a client that tries again finds the port closed.
        for stream in list(self._clients):
            self._dequeue(stream).stream.close()
        closed.finish()


def open_port(interface: str | None) -> str:
    try:
        port = Port(interface)
    except OSError as error:
        detail = f"cannot open a port: {descriptors.describe(error)}"
        raise errors.MPIError(errors.ERR_PORT, detail) from None
    _open[port.secret] = port
    control_thread.pending_work.add(port)
    return port.name


def find(name: str, and_forget: bool = False) -> Port:
    secret = address_of(name).secret
    if port := _open.pop(secret, None) if and_forget else _open.get(secret):
        return port
    raise errors.MPIError(errors.ERR_PORT, "the port is closed, or another process opened it")


async def call(address: PortAddress, request: object, deadline: Deadline) -> list[Any]:
    """As a client, wait in a port's queue for an Accept's answer. Raises OSError or ERR_PORT."""
    addresses = _addresses_from_here(address)
    stream, answer = await handshake.call(
        addresses, address.key, request, deadline, CONNECT_SECONDS_ONCE_REFUSED
    )
    stream.close()
    return list(answer)


def _addresses_from_here(address: PortAddress) -> list[streams.Address]:
    if address.node == process.own_peer().node:
        return [UnixAddress(address.path, address.alias)]
    if not address.tcp:
        detail = (
            f"the port is on node {address.node}, and was not opened for other nodes:"
            ' give Open_port the Info key "interface"'
        )
        raise errors.MPIError(errors.ERR_PORT, detail)
    # Loopback and a container bridge have the same IP address on every node.
    own = interfaces.interface_addresses().values()
    return [each for each in address.tcp if each[0] not in own] or [*address.tcp]


def _close_all() -> None:
    while _open:
        _open.popitem()[1].close()


process.on_world(_open.clear)
process.on_finalize(_close_all)
