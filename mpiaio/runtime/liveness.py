"""Finding TCP connections that have been cut, as when a node loses power.

A node's kernel answers whatever its process does, be that computing or standing in a debugger. It
acknowledges data and keepalives, and sends its own keepalives while its process reads nothing. So
a connection on which no segment at all arrives is cut. It is shut down, and its user reads its end.

The kernel's own limits do not serve. Keepalives stop while data is in flight, and TCP_USER_TIMEOUT
also ends a connection whose peer has merely stopped reading.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Callable

from mpiaio.engine import control_thread
from mpiaio.runtime import descriptors

KEEPALIVE_IDLE_SECONDS = 10
KEEPALIVE_INTERVAL_SECONDS = 3
KEEPALIVES = 14  # the kernel gives up just after the checks would
# Silence is counted in checks and not by the clock, which also runs while this machine is paused.
CHECK_SECONDS = 3
SILENT_CHECKS = 16
CAUSE = f"its node has not answered for {CHECK_SECONDS * SILENT_CHECKS} s"

_SO_COOKIE = 57  # a number that no other socket ever has
_SEGMENTS_IN = struct.Struct("140xI")  # tcpi_segs_in, in the kernel's struct tcp_info


def _cookie(sock: socket.socket) -> bytes:
    return sock.getsockopt(socket.SOL_SOCKET, _SO_COOKIE, 8)


class _Watch:
    """The descriptor is another's, who may have closed it. Its number may then have a new use."""

    def __init__(self, sock: socket.socket, on_cut: Callable[[], object]) -> None:
        self.fd, self.cookie, self.on_cut = sock.fileno(), _cookie(sock), on_cut
        self.segments = self.silent_checks = 0

    def check(self) -> bool:
        """Whether to go on watching. It may raise OSError if not."""
        borrowed = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=self.fd)
        try:
            if _cookie(borrowed) != self.cookie:
                return False
            state = borrowed.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SEGMENTS_IN.size)
            (segments,) = _SEGMENTS_IN.unpack(state.ljust(_SEGMENTS_IN.size, b"\0"))
            is_silent = 0 < segments == self.segments  # a sandbox may leave the count at 0
            self.segments, self.silent_checks = segments, (self.silent_checks + 1) * is_silent
            if self.silent_checks < SILENT_CHECKS:
                return True
            self.on_cut()
            borrowed.shutdown(socket.SHUT_RDWR)
            return False
        finally:
            borrowed.detach()


_watches: dict[int, _Watch] = {}  # by descriptor; the fork lock guards these two
_is_checking = False


def watch(sock: socket.socket, on_cut: Callable[[], object]) -> None:
    """For as long as its descriptor is open. A second call replaces the callback."""
    global _is_checking
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, KEEPALIVES)
    # gVisor has no cookies, so there the keepalives' own limit is the only one.
    with descriptors.fork_lock, contextlib.suppress(OSError):
        _watches[sock.fileno()] = _Watch(sock, on_cut)
        if not _is_checking:
            _is_checking = True
            control_thread.call_later(CHECK_SECONDS, _check_all, routine=True)


def _check_all() -> None:
    global _is_checking
    with descriptors.fork_lock:
        for fd, each in list(_watches.items()):
            with contextlib.suppress(OSError):
                if each.check():
                    continue
            del _watches[fd]
        if _is_checking := bool(_watches):
            control_thread.call_later(CHECK_SECONDS, _check_all, routine=True)


def _reset_in_child() -> None:
    global _is_checking
    _watches.clear()
    _is_checking = False


os.register_at_fork(after_in_child=_reset_in_child)
