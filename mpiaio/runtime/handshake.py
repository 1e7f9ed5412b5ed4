"""Connecting to a rank or a port, and the handshake that authenticates the stream.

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
from collections.abc import Sequence
from functools import partial
from typing import Any

from mpiaio._binding import Operation, start
from mpiaio.engine import control_thread
from mpiaio.runtime import descriptors, encryption, interfaces
from mpiaio.runtime.streams import Address, Deadline, Stream, UnixAddress, Unreachable, connect_unix

HELLO_SIZE = 17
PROOF_SIZE = 32
CONNECT_SECONDS = 8
STAGGER_SECONDS = 0.2  # between the starts of connections to one server's addresses
# For each step of a client up to its proof. No other step has a limit, since the other end's
# program may hold the GIL for long.
STEP_SECONDS = 5
WITHDRAWAL_SECONDS = 1
ATTEMPTS = 5  # a server hangs up on the oldest of too many clients
_HUNG_UP = ConnectionResetError, BrokenPipeError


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
        await stream.encrypt(encryption.new_end(is_server, key.proof(b"cipher", hellos)))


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
