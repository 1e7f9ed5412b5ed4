"""Authenticated streams: the one connector and the one handshake of ranks and of ports.

    client                                  server
    hello                             ->
                                      <-    hello, proof
    proof                             ->
                       TLS's handshake, if either wants it
    request                           ->
                                      <-    answer

A hello is a nonce, and a byte that says whether its sender wants encryption. A proof is an HMAC of
both hellos under the server's `Key`, and so is TLS's key. Hellos and proofs have fixed sizes, so
neither side parses a byte before the other's proof holds. The request and the answer are msgpack
messages, and belong to the caller. On a Unix socket both sides check the other's uid first.
`listeners` gives a server its streams.

The coroutines here are for `_binding.start`, and raise OSError.
"""

import contextlib
import errno
import os
import socket
import time
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import msgpack

from mpiaio._binding import Operation, Tls, start
from mpiaio.engine import control_thread
from mpiaio.engine.control_thread import Readiness, is_ready
from mpiaio.runtime import descriptors, encryption, interfaces, liveness
from mpiaiod import unix_sockets

T_co = TypeVar("T_co", covariant=True)

HELLO_SIZE = 17
PROOF_SIZE = 32
LARGEST_MESSAGE = 64 << 20
CONNECT_SECONDS = 8
STAGGER_SECONDS = 0.2  # between the starts of connections to one server's addresses
# For each step of a client up to its proof. No other step has a limit, since the other end's
# program may hold the GIL for long.
STEP_SECONDS = 5
WITHDRAWAL_SECONDS = 1
ATTEMPTS = 5  # a server hangs up on the oldest of too many clients
_HEADER_SIZE = 4
_LARGEST_READ = 1 << 16
_HUNG_UP = ConnectionResetError, BrokenPipeError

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

    async def encrypt(self, is_server: bool, key: bytes) -> None:
        """Make TLS's handshake. All later reads and writes go through TLS."""
        tls, is_over = encryption.new_end(is_server, key), False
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


class Key:
    """A secret, bound to one server's name: the ranks of a job share their secret."""

    def __init__(self, secret: bytes, name: bytes, server_is_on_this_node: bool = False) -> None:
        encryption.keep_openssl_through_the_exit()
        import hmac  # it loads OpenSSL, which a job on one node never needs

        self._digest = partial(hmac.digest, hmac.digest(secret, name, "sha256"), digest="sha256")
        self._equal = hmac.compare_digest
        self.server_is_on_this_node = server_is_on_this_node

    def proof(self, role: bytes, hellos: bytes) -> bytes:
        return self._digest(role + hellos)

    def verifies(self, proof: bytes, role: bytes, hellos: bytes) -> bool:
        return self._equal(proof, self.proof(role, hellos))


def new_hello(stream: Stream, within_node: bool) -> bytes:
    return os.urandom(HELLO_SIZE - 1) + bytes([encryption.is_wanted(stream.socket, within_node)])


async def encrypt_if_wanted(stream: Stream, is_server: bool, key: Key, hellos: bytes) -> None:
    if any(hellos[HELLO_SIZE - 1 :: HELLO_SIZE]):
        await stream.encrypt(is_server, key.proof(b"cipher", hellos))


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


async def _connect_tcp(stream: Stream, address: tuple[str, int], seconds: float) -> None:
    interfaces.configure(stream.socket)
    code = stream.socket.connect_ex(tuple(address))
    if code == errno.EINPROGRESS:
        await stream.wait(writable=True, at_most=seconds)
        code = stream.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if code:
        raise OSError(code, os.strerror(code))
    stream.watch()


async def _challenge(
    address: Address, key: Key, deadline: Deadline, connect_seconds: float
) -> tuple[Stream, bytes]:
    """Connect, and check the server's proof. Returns the stream and the two hellos."""
    if isinstance(address, UnixAddress):
        stream = await descriptors.acquire(partial(connect_unix, address))
    else:
        family = interfaces.family_of(address[0])
        stream = await descriptors.acquire(lambda: Stream(socket.socket(family)))
    with contextlib.ExitStack() as on_error:
        on_error.enter_context(stream).deadline = deadline
        if not isinstance(address, UnixAddress):
            await _connect_tcp(stream, address, connect_seconds)
        await stream.write(hello := new_hello(stream, key.server_is_on_this_node))
        reply = await stream.read(HELLO_SIZE + PROOF_SIZE)
        hellos = hello + reply[:HELLO_SIZE]
        if not key.verifies(reply[HELLO_SIZE:], b"server", hellos):
            raise OSError("another process answers there")
        on_error.pop_all()
    return stream, hellos


class _FirstOf(Operation[bool]):
    """True once one of the operations is done, or after `seconds`."""

    def __init__(self, operations: Sequence[Operation[Any]], seconds: float | None) -> None:
        if seconds is not None:
            timer = control_thread.call_later(seconds, partial(self.finish, True))
            self.notify(lambda _: timer.cancel())
        for operation in operations:
            operation.then(lambda _: self.finish(True))

    def give_up(self) -> None:
        self.finish(False)


async def _race(
    addresses: Sequence[Address], key: Key, deadline: Deadline, seconds_once_refused: float
) -> tuple[Stream, bytes]:
    """Challenge the addresses in order, a little apart, and keep the first that proves itself."""
    untried, seconds = list(reversed(addresses)), float(CONNECT_SECONDS)
    running: dict[Operation[tuple[Stream, bytes]], tuple[Address, Deadline]] = {}
    failures: list[tuple[Address, OSError]] = []
    try:
        while untried or running:
            if untried:
                address, own = untried.pop(), Deadline()
                running[start(_challenge(address, key, own, seconds))] = address, own
            pause = deadline.remaining(STAGGER_SECONDS if untried else None)
            await deadline.bound(_FirstOf(list(running), pause))
            for attempt in [attempt for attempt in running if attempt.done]:
                address, _ = running.pop(attempt)
                try:
                    return await attempt
                except OSError as error:
                    failures.append((address, error))
                    if isinstance(error, ConnectionRefusedError):
                        seconds = seconds_once_refused
            if deadline.has_passed() and (untried or running):
                raise TimeoutError("no answer")
    except GeneratorExit:  # it is collected in a forked child, where the waits are not its own
        running.clear()
        raise
    finally:
        for attempt, (_, own) in running.items():
            own.cancel()
            attempt.then(_close_loser)
    shortages = (error for _, error in failures if descriptors.is_shortage(error))
    raise next(shortages, Unreachable(failures))


def _close_loser(attempt: Operation[tuple[Stream, bytes]]) -> None:
    if attempt.error is None:
        attempt.result()[0].close()


async def call(
    addresses: Sequence[Address],
    key: Key,
    request: object,
    deadline: Deadline,
    seconds_once_refused: float = CONNECT_SECONDS,
) -> tuple[Stream, Any]:
    """Send a request to the server at one of the addresses. Returns the stream and the answer.

    The request is on one connection at a time. If the server hangs up without an answer, it is sent
    again, up to `ATTEMPTS` times in all. Attempts that outlast a step's limit do not count, since
    this process's own program may have held them up.

    Args:
        seconds_once_refused: How long to try to connect to an address, once an earlier one has
            refused the connection.

    Raises:
        Unreachable: No address led to the server.
        TimeoutError: The deadline has passed, or was cancelled.
    """
    attempts = 0
    while attempts < ATTEMPTS:
        began = time.monotonic()
        try:
            stream, hellos = await _race(addresses, key, deadline, seconds_once_refused)
        except Unreachable as unreachable:
            if not unreachable.any_is(*_HUNG_UP):
                raise
        else:
            with contextlib.suppress(*_HUNG_UP), contextlib.ExitStack() as on_error:
                on_error.enter_context(stream).deadline = deadline
                await stream.write(key.proof(b"client", hellos))
                await encrypt_if_wanted(stream, False, key, hellos)
                await stream.send(request)
                answer = await _answer_or_withdraw(stream)
                on_error.pop_all()
                return stream, answer
        attempts += time.monotonic() - began < STEP_SECONDS
    raise ConnectionResetError("it hangs up: it is overrun, or belongs to another user")


async def _answer_or_withdraw(stream: Stream) -> Any:
    try:
        return await stream.receive()
    except TimeoutError:
        # The server may be answering just now, so it decides: it sees the client's half of the
        # stream end and closes, or its answer stands.
        stream.deadline = Deadline(WITHDRAWAL_SECONDS)
        with contextlib.suppress(OSError):
            stream.socket.shutdown(socket.SHUT_WR)
        with contextlib.suppress(OSError):
            return await stream.receive()
        raise


async def read_request(stream: Stream, key: Key) -> Any:
    """The server's half of the handshake."""
    if stream.socket.family != socket.AF_UNIX:
        stream.watch()
        descriptors.add_unauthenticated(stream.socket)
    try:
        stream.deadline = Deadline(STEP_SECONDS)
        hello = new_hello(stream, key.server_is_on_this_node)
        hellos = await stream.read(HELLO_SIZE) + hello
        await stream.write(hello + key.proof(b"server", hellos))
        stream.deadline = Deadline(STEP_SECONDS)
        if not key.verifies(await stream.read(PROOF_SIZE), b"client", hellos):
            raise PermissionError(errno.EACCES, "the client does not know the secret")
    finally:
        descriptors.remove_unauthenticated(stream.socket)
    stream.deadline = Deadline()
    await encrypt_if_wanted(stream, True, key, hellos)
    return await stream.receive()
