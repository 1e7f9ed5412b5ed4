"""Shared-memory links between the processes of one node.

The opener makes the rings, and passes them over the peer's Unix socket, which stays as a bell.
It needs no answer, so a first message waits for nothing.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Callable

from mpiaio.engine import background
from mpiaio.runtime.directory import IDENTITY
from mpiaio.transport.link import Link
from mpiaio.transport.shared_memory import SharedMemoryLink, memory_file, memory_size
from mpiaiod import unix_sockets

RING_BYTES_PER_RANK = 8 << 20
SMALLEST_RING, LARGEST_RING = 64 << 10, 2 << 20

_GREETING = struct.Struct(f"<{IDENTITY.size}sI")  # who opens, and the rings' capacity


def ring_capacity(local_ranks: int) -> int:
    """Smaller rings for more ranks, since each pair may come to have its own.

    One that is larger than a core's own cache is faster: the writer finds its lines let go of.
    """
    share = RING_BYTES_PER_RANK >> (local_ranks - 1).bit_length()
    return min(max(share, SMALLEST_RING), LARGEST_RING)


def open_link(path: str, identity: bytes, capacity: int) -> Link:
    with contextlib.ExitStack() as cleanup:
        connection = cleanup.enter_context(unix_sockets.connect(path))
        if unix_sockets.peer_uid(connection) != os.geteuid():
            raise PermissionError(f"another user listens at {path}")
        bell, their_bell = map(cleanup.enter_context, socket.socketpair())
        memory = memory_file(b"mpiaio-link")
        cleanup.callback(os.close, memory)
        os.ftruncate(memory, memory_size(capacity))
        greeting = _GREETING.pack(identity, capacity)
        socket.send_fds(connection, [greeting], [memory, their_bell.fileno()])
        pid = unix_sockets.peer_pid(connection)
        link = SharedMemoryLink(memory, capacity, True, bell.fileno(), connection.fileno(), pid)
        bell.detach()
        connection.detach()
        return link


class LocalListener:
    """Takes links on the background thread, and hands each to `adopt(identity, link)`."""

    def __init__(self, path: str, adopt: Callable[[bytes, Link], None]) -> None:
        self._path, self._adopt = path, adopt
        self._socket = unix_sockets.listen(path)
        self._socket.setblocking(False)
        self._silent: set[socket.socket] = set()  # connected, but yet to greet
        background.watch(self._socket.fileno(), self.take_waiting)

    def take_waiting(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection = self._socket.accept()[0]
                if unix_sockets.peer_uid(connection) == os.geteuid():
                    connection.setblocking(False)
                    self._silent.add(connection)
                    background.watch(connection.fileno(), self.take_waiting)
                else:
                    connection.close()
        for connection in list(self._silent):
            with contextlib.suppress(BlockingIOError):
                self._greet(connection)

    def _greet(self, connection: socket.socket) -> None:
        try:
            greeting, ancillary, flags, _ = connection.recvmsg(
                _GREETING.size, socket.CMSG_SPACE(8), socket.MSG_CMSG_CLOEXEC
            )
        except ConnectionError:
            greeting, ancillary, flags = b"", [], 0
        fds = memoryview(ancillary[0][2] if ancillary else b"").cast("i").tolist()
        self._silent.remove(connection)
        background.unwatch(connection.fileno())
        with connection:
            if len(greeting) == _GREETING.size:
                if flags & socket.MSG_CTRUNC:
                    raise OSError("too many open files to accept a peer: raise `ulimit -n`")
                identity, capacity = _GREETING.unpack(greeting)
                if len(fds) == 2 and os.fstat(fds[0]).st_size == memory_size(capacity):
                    pid = unix_sockets.peer_pid(connection)
                    bells = fds.pop(), connection.detach()
                    self._adopt(identity, SharedMemoryLink(fds[0], capacity, False, *bells, pid))
        for fd in fds:
            os.close(fd)

    def stop(self) -> None:
        """Refuse new peers, but take those that have connected, so that they get a goodbye."""
        self._socket.shutdown(socket.SHUT_RD)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)
        self.take_waiting()
        for sock in (self._socket, *self._silent):
            background.unwatch(sock.fileno())

    def close(self) -> None:
        for sock in (self._socket, *self._silent):
            sock.close()
