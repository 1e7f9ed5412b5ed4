"""Sockets for handshakes, as composites use them."""

import errno
import hmac
import socket
import time
from collections.abc import Generator
from typing import Any, Protocol, Self, TypeVar

import msgpack

from mpiaio.engine.waits import Readiness
from mpiaio.runtime import process

T_co = TypeVar("T_co", covariant=True)

NONCE_SIZE = 16
PROOF_SIZE = 32
LARGEST_MESSAGE = 64 << 20
_HEADER_SIZE = 4
_LARGEST_READ = 1 << 16

sockets: set[socket.socket] = set()  # a forked child must not keep them open


def proof(secret: bytes, role: bytes, nonces: bytes) -> bytes:
    return hmac.digest(secret, role + nonces, "sha256")


class Wait(Protocol[T_co]):
    def __await__(self) -> Generator[Any, None, T_co]: ...
    def give_up(self) -> None: ...


class Limit:
    """Bounds one wait after another: by a time, and by being called off from any thread."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds
        self._wait: Wait[object] | None = None
        self.called_off = False

    def remaining(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0)

    def is_reached(self) -> bool:
        return self.called_off or self.remaining() == 0

    def call_off(self) -> None:
        self.called_off = True
        if wait := self._wait:
            wait.give_up()

    async def bound(self, wait: Wait[T_co | None]) -> T_co:
        """The result of a wait that lasts `remaining()` at most, or TimeoutError."""
        self._wait = wait
        if self.called_off:
            wait.give_up()
        try:
            result = await wait
        finally:
            self._wait = None
        if not result:
            raise TimeoutError("no answer")
        return result


class Line:
    """Never blocks, whatever the socket's mode, and reads no byte too many. Raises OSError."""

    def __init__(self, sock: socket.socket, limit: Limit) -> None:
        sockets.add(sock)
        self.socket = sock
        self.limit = limit
        self._input = bytearray()  # kept, so that a read can go on under a new limit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        discard(self.socket)

    async def wait(self, writable: bool = False, at_most: float | None = None) -> None:
        seconds = min((s for s in (self.limit.remaining(), at_most) if s is not None), default=None)
        await self.limit.bound(Readiness(self.socket.fileno(), seconds, writable))

    def is_quiet(self) -> bool:
        """True if the other end has neither said more nor left."""
        try:
            self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.socket.send(rest, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                await self.wait(writable=True)

    async def _fill(self, size: int) -> None:
        while (missing := size - len(self._input)) > 0:
            try:
                piece = self.socket.recv(min(missing, _LARGEST_READ), socket.MSG_DONTWAIT)
            except BlockingIOError:
                await self.wait()
                continue
            if not piece:
                raise ConnectionResetError(errno.ECONNRESET, "the other end has closed")
            self._input += piece

    async def read(self, size: int) -> bytes:
        await self._fill(size)
        data, self._input = bytes(self._input), bytearray()
        return data

    async def send(self, message: object) -> None:
        body: bytes = msgpack.packb(message, unicode_errors="surrogateescape")
        await self.write(len(body).to_bytes(_HEADER_SIZE) + body)

    async def receive(self) -> Any:
        await self._fill(_HEADER_SIZE)
        if (size := int.from_bytes(self._input[:_HEADER_SIZE])) > LARGEST_MESSAGE:
            raise OSError(errno.EPROTO, f"a message of {size} bytes is too long")
        frame = await self.read(_HEADER_SIZE + size)
        try:
            return msgpack.unpackb(frame[_HEADER_SIZE:], unicode_errors="surrogateescape")
        except (ValueError, TypeError):
            raise OSError(errno.EPROTO, "a message is garbled") from None


def discard(sock: socket.socket) -> None:
    sockets.discard(sock)
    sock.close()


def _close_inherited() -> None:
    while sockets:
        sockets.pop().close()


process.on_world(_close_inherited)
