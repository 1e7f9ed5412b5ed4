"""Opening and accepting TCP links. Both ends prove that they know the acceptor's secret.

    opener                                  acceptor
    nonce                             ->
                                      <-    nonce, proof (also of who it is)
    identity, proof                   ->
                                      <-    one byte: the link is in use

Every part has a fixed size, and the identity is read only after its proof holds. An opener may
try several addresses at once; it sends its proof on one, so only that one becomes a link.
"""

import contextlib
import errno
import hmac
import os
import socket
import time
from collections.abc import Callable

from mpiaio.engine import background
from mpiaio.engine.operation import Operation, start
from mpiaio.engine.waits import Readiness, sleep
from mpiaio.runtime.addresses import LOOPBACK, family_of, listen, prepare
from mpiaio.runtime.directory import IDENTITY, Card
from mpiaio.transport.link import Link
from mpiaio.transport.tcp import TcpLink

NONCE_SIZE = 16
PROOF_SIZE = 32
CONNECT_SECONDS = 8
GREETING_SECONDS = 5  # for an opener; an acceptor may hold its GIL for as long as it likes
STAGGER_SECONDS = 0.2
MOST_STRANGERS = 512

unfinished: dict[socket.socket, Readiness | None] = {}  # and what each waits for


class Unreachable(OSError):
    """No address led to the peer. `refused` tells that its node answered."""

    def __init__(self, attempts: list[tuple[str, OSError]]) -> None:
        super().__init__("tried " + ", ".join(f"{to} ({e.strerror or e})" for to, e in attempts))
        self.refused = any(isinstance(error, ConnectionError) for _, error in attempts)


def _proof(secret: bytes, *facts: bytes) -> bytes:
    return hmac.digest(secret, b"".join(facts), "sha256")


async def _wait(sock: socket.socket, seconds: float | None, writable: bool = False) -> None:
    unfinished[sock] = readiness = Readiness(sock.fileno(), seconds, writable)
    if not await readiness:
        raise TimeoutError("no answer")


async def _read(sock: socket.socket, size: int, seconds: float | None = None) -> bytes:
    data, begun = b"", time.monotonic()
    while len(data) < size:
        try:
            piece = sock.recv(size - len(data))
        except BlockingIOError:
            await _wait(sock, seconds and seconds - (time.monotonic() - begun))
            continue
        if not piece:
            raise ConnectionResetError(errno.ECONNRESET, "closed in the handshake")
        data += piece
    return data


def _prepare(sock: socket.socket) -> None:
    unfinished[sock] = None
    prepare(sock)


def _link_on(sock: socket.socket) -> Link:
    if sock.getsockname()[0] == LOOPBACK:  # which is never congested, so BBR's pacing only delays
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    return TcpLink(sock.detach())


def _drop(sock: socket.socket) -> None:
    del unfinished[sock]
    sock.close()


class Opener:
    """Tries the card's addresses, a little apart. `outcome` is the link, or Unreachable."""

    def __init__(self, card: Card, identity: bytes, their_identity: bytes) -> None:
        self._card, self._identity, self._their_identity = card, identity, their_identity
        self._sockets: list[socket.socket] = []
        self._chosen: socket.socket | None = None
        self._failures: list[tuple[str, OSError]] = []
        self.outcome: Operation[Link] = Operation()
        # All steps run on the background thread, so no two attempts choose at once.
        background.call_soon(self._begin)

    def _begin(self) -> None:
        for turn, (address, port) in enumerate(self._card["tcp"]):
            start(self._attempt(address, port, turn * STAGGER_SECONDS)).then(Operation.result)

    async def _attempt(self, address: str, port: int, delay: float) -> None:
        if delay:
            await sleep(delay)
        begun = time.monotonic()
        while not self.outcome.done:
            sock = None
            try:
                sock = socket.socket(family_of(address))
                await self._open(sock, address, port)
            except OSError as error:
                if sock is self._chosen:
                    self._chosen = None
                # If this rank was held up, the acceptor took it for a silent stranger.
                late = time.monotonic() - begun >= GREETING_SECONDS
                begun = time.monotonic()
                if not (late and isinstance(error, ConnectionResetError | BrokenPipeError)):
                    self._failures.append((f"{address}:{port}", error))
                    if len(self._failures) == len(self._card["tcp"]):
                        self.outcome.fail(Unreachable(self._failures))
                    return
            finally:
                if sock is not None:
                    self._sockets.remove(sock)
                    _drop(sock)

    async def _open(self, sock: socket.socket, address: str, port: int) -> None:
        self._sockets.append(sock)
        _prepare(sock)
        code = sock.connect_ex((address, port))
        if code == errno.EINPROGRESS:
            await _wait(sock, CONNECT_SECONDS, writable=True)
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))
        secret, nonce = self._card["secret"], os.urandom(NONCE_SIZE)
        sock.sendall(nonce)
        answer = await _read(sock, NONCE_SIZE + PROOF_SIZE)
        facts = nonce, answer[:NONCE_SIZE], self._their_identity
        if not hmac.compare_digest(answer[NONCE_SIZE:], _proof(secret, b"acceptor", *facts)):
            raise OSError("another process answers there")
        if self._chosen is not None:
            raise OSError("another address answered first")
        self._chosen = sock
        sock.sendall(self._identity + _proof(secret, b"opener", *facts, self._identity))
        await _read(sock, 1)
        self.outcome.finish(_link_on(sock))
        for other in self._sockets:
            if waiting := unfinished[other]:
                waiting.give_up()


class TcpListener:
    """Takes links on the background thread, and hands each to `adopt(identity, link)`."""

    def __init__(
        self, secret: bytes, identity: bytes, adopt: Callable[[bytes, Link], None]
    ) -> None:
        self._secret, self._identity, self._adopt = secret, identity, adopt
        self._sockets: dict[str, socket.socket] = {}
        self._places: list[tuple[str, int]] = []
        self._strangers: dict[socket.socket, None] = {}  # the oldest first

    def listen(self, bound: str, addresses: list[str]) -> list[tuple[str, int]]:
        """Listen on `bound` too, which `addresses` lead to. Returns every place to connect to."""
        if bound not in self._sockets:
            self._sockets[bound] = listener = listen(bound)
            background.watch(listener.fileno(), lambda: self._accept(listener))
            port = listener.getsockname()[1]
            self._places = [(address, port) for address in addresses] + self._places
        return self._places

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            sock = listener.accept()[0]
            if len(self._strangers) >= MOST_STRANGERS:  # they must not use up the descriptors
                oldest = next(iter(self._strangers))
                del self._strangers[oldest]
                if waiting := unfinished[oldest]:
                    waiting.give_up()
            self._strangers[sock] = None
            start(self._admit(sock)).then(Operation.result)

    async def _admit(self, sock: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError):
                _prepare(sock)
                nonce = os.urandom(NONCE_SIZE)
                facts = await _read(sock, NONCE_SIZE, GREETING_SECONDS), nonce, self._identity
                sock.sendall(nonce + _proof(self._secret, b"acceptor", *facts))
                answer = await _read(sock, IDENTITY.size + PROOF_SIZE, GREETING_SECONDS)
                identity, proof = answer[: IDENTITY.size], answer[IDENTITY.size :]
                if hmac.compare_digest(proof, _proof(self._secret, b"opener", *facts, identity)):
                    sock.sendall(b"!")
                    self._adopt(identity, _link_on(sock))
        finally:
            self._strangers.pop(sock, None)
            _drop(sock)

    def stop(self) -> None:
        for listener in self._sockets.values():
            background.unwatch(listener.fileno())

    def close(self) -> None:
        for sock in (*self._sockets.values(), *unfinished):
            sock.close()
