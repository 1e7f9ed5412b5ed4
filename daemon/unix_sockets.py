"""Unix sockets at paths of any length, and who is at their other end."""

import os
import socket
import struct
from collections.abc import Callable

BACKLOG = 65535  # the kernel lowers this to its own limit
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid
_LONGEST_PATH = 107  # of sockaddr_un


def _at(path: str, action: Callable[[socket.socket, str], None]) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        if len(os.fsencode(path)) <= _LONGEST_PATH:
            action(sock, path)
        else:
            directory = os.open(os.path.dirname(path), os.O_PATH | os.O_DIRECTORY)
            try:
                action(sock, f"/proc/self/fd/{directory}/{os.path.basename(path)}")
            finally:
                os.close(directory)
    except BaseException:
        sock.close()
        raise
    return sock


def listen(path: str) -> socket.socket:
    """A blocking socket that listens at `path`, which must not exist."""
    sock = _at(path, socket.socket.bind)
    sock.listen(BACKLOG)
    return sock


def connect(path: str) -> socket.socket:
    """A blocking socket that is connected to `path`."""
    return _at(path, socket.socket.connect)


def _credentials(sock: socket.socket) -> tuple[int, ...]:
    raw = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(raw)


def peer_pid(sock: socket.socket) -> int | None:
    """The process that made the other end, or 0 if this one's namespace has no id for it.

    None under gVisor, which answers with the asker's own id.
    """
    pid = _credentials(sock)[0]
    return None if pid == os.getpid() else pid


def peer_uid(sock: socket.socket) -> int:
    """The effective user of the process that made the other end."""
    return _credentials(sock)[1]
