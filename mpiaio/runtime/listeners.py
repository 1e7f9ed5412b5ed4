"""Listening sockets, which give each new connection to a coroutine on the control thread."""

import contextlib
import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial

from mpiaio._binding import Operation, start
from mpiaio.engine import control_thread
from mpiaio.engine.control_thread import sleep
from mpiaio.runtime import descriptors, encryption, interfaces
from mpiaio.runtime.streams import Stream, UnixAddress
from mpiaiod import places, unix_sockets

# Takes over a stream, unless it raises OSError. It must refuse one that has a `shortage`.
Handler = Callable[[Stream], Awaitable[object]]

# Between looks at the kernel's queue. They add up to seconds only if no descriptor can be had.
_DRAIN_PAUSES = (0.001,) * 20 + (descriptors.PAUSE_SECONDS,) * 100

_listeners: "set[Listener]" = set()


class Listener(ABC):
    """Make one on any thread, and use it on the control thread.

    `headroom` is how many descriptors a new connection must leave free.
    """

    def __init__(self, sock: socket.socket, handler: Handler, headroom: int) -> None:
        sock.setblocking(False)
        self._listening = Stream(sock)
        self._handler, self._headroom = handler, headroom
        self._handling: dict[Stream, Operation[None]] = {}
        self._stopping = False
        self._stopped: Operation[None] = Operation()
        _listeners.add(self)
        descriptors.reserve_spare()
        control_thread.call_soon(lambda: start(self._serve()).then(Operation.result))

    async def _serve(self) -> None:
        while True:
            # One connection for each turn of the control thread, so that the handshakes that are
            # under way keep up with a burst of new ones.
            with contextlib.suppress(TimeoutError):  # from `stop`
                await self._listening.wait()
            try:
                self._admit(await self._accept())
            except OSError as error:
                if self._stopping:
                    break
                if not isinstance(error, BlockingIOError | ConnectionError):
                    await sleep(descriptors.PAUSE_SECONDS)  # the socket stays readable
        self._stopped.finish()

    async def _accept(self) -> Stream:
        try:
            return await descriptors.acquire(self._accept_with_headroom)
        except OSError as error:
            if not descriptors.is_shortage(error):
                raise
            descriptors.release_spare()
            try:
                with descriptors.fork_lock:
                    stream = Stream(self._listening.socket.accept()[0])
            finally:
                descriptors.reserve_spare()
            stream.shortage = descriptors.describe(error)
            return stream

    def _accept_with_headroom(self) -> Stream:
        if self._headroom:
            descriptors.require(1 + self._headroom)
        return Stream(self._listening.socket.accept()[0])

    def _admit(self, stream: Stream) -> None:
        if self._stopping:
            _end_input(stream)
        self._handling[stream] = handling = start(self._handle(stream))
        handling.then(lambda _: self._handling.pop(stream).result())

    async def _handle(self, stream: Stream) -> None:
        try:
            self._prepare(stream.socket)
            await self._handler(stream)
        except OSError:
            stream.close()
        if stream.shortage:  # it has had the spare, which the program must not get now
            descriptors.reserve_spare()

    @abstractmethod
    def _prepare(self, sock: socket.socket) -> None:
        """Set up a new connection, or raise OSError to drop it."""

    async def drain(self) -> None:
        """Handle all that has been sent so far, also on connections that wait to be accepted."""
        for pause in _DRAIN_PAUSES:
            if self._stopping or not self._listening.is_readable():
                break
            await sleep(pause)
        if self._stopping:
            await self._stopped
        for stream, handling in list(self._handling.items()):
            if not handling.done and stream.is_readable():
                await handling

    async def stop(self) -> None:
        """Refuse new connections, handle what has been sent so far, and close."""
        self._stopping = True
        self._refuse_connections()
        self._listening.deadline.cancel()  # under gVisor, the socket does not become readable
        for stream in self._handling:
            _end_input(stream)
        await self.drain()
        self.close()

    def _refuse_connections(self) -> None:
        _end_input(self._listening)

    def close(self) -> None:
        _listeners.discard(self)
        self._listening.close()


def _end_input(stream: Stream) -> None:
    """What has arrived can still be read. A client's next step fails, so it knows to try again."""
    with contextlib.suppress(OSError):
        stream.socket.shutdown(socket.SHUT_RD)


class UnixListener(Listener):
    """For this user's processes on this node."""

    def __init__(self, path: str, handler: Handler, headroom: int = 0) -> None:
        with descriptors.fork_lock, contextlib.ExitStack() as on_error:
            sock = descriptors.within_hard_limit(partial(unix_sockets.listen, path))
            on_error.enter_context(sock)
            on_error.callback(places.remove, path)
            file = descriptors.within_hard_limit(partial(os.open, path, os.O_PATH))
            on_error.pop_all()
            self._file: int | None = file
            self.address = UnixAddress(path, f"/proc/{os.getpid()}/fd/{file}")
            super().__init__(sock, handler, headroom)

    def _prepare(self, sock: socket.socket) -> None:
        if unix_sockets.peer_uid(sock) != os.geteuid():
            raise PermissionError("another user has connected")
        sock.setblocking(False)

    def _refuse_connections(self) -> None:
        try:
            self._listening.socket.shutdown(socket.SHUT_RD)
        except OSError:  # gVisor cannot do that, so both ways to the socket go instead
            places.remove(self.address.path)
            self._close_file()

    def close(self) -> None:
        super().close()
        self._close_file()

    def _close_file(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


class TcpListener(Listener):
    """For anybody who can reach `bound`. `offered` are the IP addresses that lead there."""

    def __init__(self, bound: str, offered: list[str], handler: Handler, headroom: int = 0) -> None:
        with descriptors.fork_lock:
            encryption.prepare_listener(bound)
            sock = descriptors.within_hard_limit(partial(interfaces.listen, bound))
            self.addresses = [(address, sock.getsockname()[1]) for address in offered]
            super().__init__(sock, handler, headroom)

    def _prepare(self, sock: socket.socket) -> None:
        interfaces.configure(sock)


def close_all() -> None:
    """Once the control thread has stopped, or in a forked child, which has no such thread."""
    for listener in list(_listeners):
        listener.close()
    descriptors.release_spare()
