"""The files in memory that a node's ranks share for windows.

The node's first rank makes one, and the others open it as /proc/PID/fd/N. That fails across process
namespaces, or if the rank is not dumpable. An allocated window cannot do without its file, so the
descriptor is then passed over a socket in the runtime directory.
"""

import contextlib
import os
import socket
import sys
from collections.abc import Sequence
from typing import TypeAlias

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

# The path at which other processes find an open file, and its device and inode.
FileAddress: TypeAlias = tuple[str, tuple[int, int]]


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
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, fd.to_bytes(4, sys.byteorder)
        connection.sendmsg([b"w"], [rights], socket.MSG_NOSIGNAL)  # `send_fds` drops its flags


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def create_file(name: bytes, nbytes: int) -> tuple[int, FileAddress]:
    """A file of zeros, whose pages are reserved: its descriptor, and where others find it."""
    fd = memory_file(name)
    try:
        os.posix_fallocate(fd, 0, nbytes)
        return fd, (f"/proc/{os.getpid()}/fd/{fd}", _identity(os.fstat(fd)))
    except BaseException:
        os.close(fd)
        raise


def open_file(address: FileAddress) -> int:
    """A descriptor of another rank's file, or -1 if it cannot be opened."""
    path, identity = address
    try:
        # In another process namespace the path may name any file, even one that opening harms.
        if _identity(os.stat(path)) != identity:
            return -1
        fd = os.open(path, os.O_RDWR | os.O_CLOEXEC)
    except OSError:
        return -1
    if _identity(os.fstat(fd)) == identity:
        return fd
    os.close(fd)  # the rank has ended in between
    return -1


class NodeMemory:
    """An allocated window's file: a control block for each rank of the node, and then the parts.

    Each rank prepares its own block, and reserves its own part.
    """

    def __init__(self, blocks: int, ranks: int) -> None:
        self._ranks, self._block_size = ranks, control_block_size(ranks)
        self._sizes: Sequence[int] = ()
        self._offsets = [_whole_pages(blocks * self._block_size)]
        self.fd = -1

    def create(self) -> FileAddress:
        self.fd, address = create_file(b"mpiaio-window", self._offsets[0])
        return address

    def lay_out(self, sizes: Sequence[int], contiguous: bool) -> None:
        """Give each part its place: on pages of its own, unless they are `contiguous`."""
        self._sizes = sizes
        for size in sizes:
            self._offsets.append(self._offsets[-1] + (size if contiguous else _whole_pages(size)))

    def map(self, own_block: int) -> None:
        """The file grows to the size of the mapping as its parts are reserved."""
        self.mapping = FileMapping(self.fd, self._offsets[-1])
        init_control_block(self.control_block(own_block), self._ranks)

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
        return self.mapping.address + part * self._block_size
