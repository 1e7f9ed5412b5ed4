"""The one file in memory that holds an allocated window's parts on a node.

Its first rank makes it, and passes it to the others over sockets in the runtime directory. Unlike
opening /proc/PID/fd, that needs no right to trace, and works across process namespaces.
"""

import contextlib
import os
import socket
from collections.abc import Sequence

from mpiaio._binding import (
    FileMapping,
    Operation,
    control_block_size,
    init_control_block,
    memory_file,
)
from mpiaio.engine import control_thread
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap.daemon_client import port_path
from mpiaiod import unix_sockets

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
QUICK_BYTES = 1 << 20  # reserving more takes too long for a step of a coroutine


def _whole_pages(nbytes: int) -> int:
    return -(-nbytes // PAGE_SIZE) * PAGE_SIZE


class DescriptorSocket:
    """A socket to which another process passes a descriptor (SCM_RIGHTS).

    The descriptor waits in a connection that has not been accepted, so neither side blocks.
    """

    def __init__(self) -> None:
        self.path = port_path(process.job())
        self._socket = unix_sockets.listen(self.path)
        self._socket.setblocking(False)

    def receive(self) -> int:
        """The descriptor, which must have been sent already."""
        with self._socket.accept()[0] as connection:
            _check_user(connection)
            _, ancillary, _, _ = connection.recvmsg(
                1, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC | socket.MSG_DONTWAIT
            )
        if not ancillary:
            raise OSError("the window's descriptor did not arrive: is `ulimit -n` too low?")
        return memoryview(ancillary[0][2]).cast("i")[0]

    def close(self) -> None:
        self._socket.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)


def _check_user(connection: socket.socket) -> None:
    if unix_sockets.peer_uid(connection) != os.geteuid():
        raise PermissionError("a window cannot be shared with another user")


def send_descriptor(fd: int, path: str) -> None:
    with unix_sockets.connect(path) as connection:
        _check_user(connection)
        socket.send_fds(connection, [b"w"], [fd])


class NodeMemory:
    """The parts' control blocks, and then the parts, each on its own pages unless `contiguous`."""

    def __init__(self, sizes: Sequence[int], ranks: int, contiguous: bool) -> None:
        self._sizes, self._ranks = sizes, ranks
        self._offsets = [_whole_pages(len(sizes) * control_block_size(ranks))]
        for size in sizes:
            self._offsets.append(self._offsets[-1] + (size if contiguous else _whole_pages(size)))
        self.fd = -1

    def create(self) -> None:
        self.fd = memory_file(b"mpiaio-window")
        os.ftruncate(self.fd, self._offsets[-1])
        os.posix_fallocate(self.fd, 0, self._offsets[0])
        self.map(self.fd)
        for part in range(len(self._sizes)):
            init_control_block(self.control_block(part), self._ranks)

    def map(self, fd: int) -> None:
        self.fd = fd
        self.mapping = FileMapping(fd, self._offsets[-1])

    async def reserve(self, part: int) -> None:
        """Take a part's pages now, so that touching them cannot fail, and near their own rank."""
        extent = self.fd, self._offsets[part], self._sizes[part]
        if self._sizes[part] <= QUICK_BYTES:
            if self._sizes[part]:
                os.posix_fallocate(*extent)
            return
        reserved: Operation[None] = Operation()

        def reserve_aside() -> None:
            try:
                os.posix_fallocate(*extent)
            except OSError as error:
                reserved.fail(error)
            else:
                reserved.finish()

        # That thread takes no signals, each of which would make the kernel start again.
        control_thread.start_thread("window", reserve_aside)
        await reserved

    def close(self) -> None:
        """The mapping stays."""
        if self.fd >= 0:
            os.close(self.fd)

    def address(self, part: int) -> int:
        return self.mapping.address + self._offsets[part]

    def control_block(self, part: int) -> int:
        return self.mapping.address + part * control_block_size(self._ranks)
