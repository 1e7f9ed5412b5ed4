"""Streams: the sockets on which links and a port's clients are set up, and limits for their waits.

`handshake` connects and authenticates a stream, and `listeners` gives a server its streams. The
coroutines here are for `_binding.start`, and raise OSError.
"""

import contextlib
import errno
import os
import socket
import time
from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import msgpack

from mpiaio._binding import Tls
from mpiaio.engine.control_thread import Readiness, is_ready
from mpiaio.runtime import descriptors, liveness
from mpiaiod import unix_sockets

T_co = TypeVar("T_co", covariant=True)

LARGEST_MESSAGE = 64 << 20
_HEADER_SIZE = 4
_LARGEST_READ = 1 << 16

_sockets: set[socket.socket] = set()  # of all open streams


class Cancellable(Protocol[T_co]):
    """A wait that ends with a false result on `give_up`."""

    def __await__(self) -> Generator[Any, None, T_co]: ...
    def give_up(self) -> None: ...


class Deadline:
    """A cancel scope: it bounds one wait after another, and any thread can cancel it."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds
        self._wait: Cancellable[object] | None = None
        self.cancelled = False

    def remaining(self, at_most: float | None = None) -> float | None:
        if self._end is None:
            return at_most
        left = max(self._end - time.monotonic(), 0)
        return left if at_most is None else min(left, at_most)

    def has_passed(self) -> bool:
        return self.cancelled or self.remaining() == 0

    def cancel(self) -> None:
        # This writes the flag and reads the wait, and `bound` does the reverse: one sees the other.
        self.cancelled = True
        if wait := self._wait:
            wait.give_up()

    async def bound(self, wait: Cancellable[T_co | None]) -> T_co:
        """The result of a wait that lasts `remaining()` at most, or TimeoutError."""
        self._wait = wait
        if self.cancelled:
            wait.give_up()
        try:
            result = await wait
        finally:
            self._wait = None
        if not result:
            raise TimeoutError("no answer")
        return result


class Stream:
    """A socket that never blocks, whatever its mode, and from which no byte too many is read."""

    def __init__(self, sock: socket.socket, deadline: Deadline | None = None) -> None:
        _sockets.add(sock)
        descriptors.expect(len(_sockets))
        self.socket = sock
        self.deadline = deadline or Deadline()
        self.shortage: str | None = None  # if set, it was accepted only to be refused with this
        self.tls: Tls | None = None
        self._was_cut = False
        self._input = bytearray()  # kept, so that a read can go on under a new deadline

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with descriptors.fork_lock:
            _sockets.discard(self.socket)
            self.socket.close()
        if self.shortage:
            descriptors.reserve_spare()

    def watch(self) -> None:
        """For a connected TCP socket: end its waits if the connection is cut."""
        liveness.watch(self.socket, partial(setattr, self, "_was_cut", True))

    async def wait(self, writable: bool = False, at_most: float | None = None) -> None:
        seconds = self.deadline.remaining(at_most)
        await self.deadline.bound(Readiness(self.socket.fileno(), seconds, writable))

    def is_readable(self) -> bool:
        """Whether the other end has sent more, or has closed."""
        return is_ready(self.socket.fileno())

    async def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.socket.send(rest, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                await self.wait(writable=True)

    async def _receive(self, at_most: int) -> bytes:
        while True:
            try:
                piece = self.socket.recv(at_most, socket.MSG_DONTWAIT)
            except BlockingIOError:
                await self.wait()
                continue
            if piece:
                return piece
            if self._was_cut:
                raise OSError(errno.EHOSTUNREACH, liveness.CAUSE)
            raise ConnectionResetError(errno.ECONNRESET, "the other end has closed")

    async def encrypt(self, tls: Tls) -> None:
        """Make TLS's handshake. All later reads and writes go through TLS."""
        is_over = False
        while not is_over:
            is_over, flight = tls.handshake()
            await self._send(flight)
            if not is_over:
                tls.feed(await self._receive(tls.wanted))
        self.tls = tls

    async def write(self, data: bytes) -> None:
        await self._send(self.tls.encrypt(data) if self.tls else data)

    async def _fill(self, size: int) -> None:
        while missing := min(max(size - len(self._input), 0), _LARGEST_READ):
            if self.tls is None:
                self._input += await self._receive(missing)
            elif piece := self.tls.decrypt(missing):
                self._input += piece
            else:
                self.tls.feed(await self._receive(self.tls.wanted))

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


def close_all() -> None:
    """Once the control thread has stopped, or in a forked child, which has no such thread."""
    while _sockets:
        _sockets.pop().close()


class UnixAddress(NamedTuple):
    path: str
    # /proc/PID/fd/N: the listener's own descriptor for that file, which still leads to the socket
    # when the file has been removed. The kernel lets only the same user follow it.
    alias: str


Address = UnixAddress | tuple[str, int]  # the latter is an IP address and a TCP port


class Unreachable(OSError):
    """No address led to the server."""

    def __init__(self, failures: list[tuple[Address, OSError]]) -> None:
        super().__init__("tried " + ", ".join(map(_describe_failure, failures)))
        self.errors = [error for _, error in failures]

    def any_is(self, *kinds: type[OSError]) -> bool:
        return any(isinstance(error, kinds) for error in self.errors)


def _describe_failure(failure: tuple[Address, OSError]) -> str:
    address, error = failure
    name = address.path if isinstance(address, UnixAddress) else f"{address[0]}:{address[1]}"
    return f"{name} ({descriptors.describe(error)})"


def connect_unix(address: UnixAddress) -> Stream:
    """A stream to a process of this user."""
    try:
        sock = unix_sockets.connect(address.path)
    except FileNotFoundError:
        target = None
        with contextlib.suppress(OSError):
            target = os.readlink(address.alias)
        # The file has been removed, or a container hides it. But the listener may have ended too,
        # and another process may have its pid by now.
        if not target or target.removesuffix(" (deleted)") != os.path.realpath(address.path):
            raise
        sock = unix_sockets.connect(address.alias)
    if (owner := unix_sockets.peer_uid(sock)) != os.geteuid():
        sock.close()
        raise PermissionError(errno.EACCES, f"it belongs to user {owner}")
    sock.setblocking(False)
    return Stream(sock)
