"""The launcher's standard input, of which it consumes only what rank 0 or a debugger reads.

Rank 0 normally inherits it. On another node it cannot, so the launcher sends a copy of what is
waiting, and consumes as much of that as the daemon there reports as read.
"""

import errno
import os
import select
import socket
import stat
import threading
import time
from collections.abc import Callable

from mpiaiod.launch.job import SupervisedJob
from mpiaiod.launch.node import HomeNode
from mpiaiod.reactor import Reactor
from mpiaiod.wire import Message

PIECE = 1 << 16


class StandardInput:
    """Serves one job. Reads happen on threads, since the descriptor is shared and must block."""

    def __init__(self, reactor: Reactor, job: SupervisedJob, on_line: Callable[[], object]) -> None:
        self._reactor = reactor
        self._job = job
        self._node = job.ranks[0].node
        self._on_line = on_line
        # A rank has no controlling terminal, so job control would not stop it from reading. If the
        # launcher is in the background, a rank that had its input would take the shell's keys.
        self.inherited = isinstance(self._node, HomeNode) and not _is_in_background()
        mode = os.fstat(0).st_mode
        self._peek = next((peek for is_kind, peek in _PEEKS if is_kind(mode)), None)

    def start(self) -> None:
        """Begin to forward, if rank 0 needs that. The job must have been started."""
        if not self.inherited:
            self._in_thread(lambda: _wait_to_read(self._peek or _read_piece), self._send)

    def take_line(self, deliver: Callable[[bytes], object]) -> None:
        """Read a debugger's command. It is empty at the end of the input."""

        def typed(line: bytes) -> None:
            self._on_line()
            deliver(line)

        if self.inherited:
            self._in_thread(_read_line, typed)
        else:
            self._node.link.ask(
                "take_line", lambda answer: deliver(answer.get("line", b"")), job=self._job.id
            )

    def _in_thread(self, read: Callable[[], bytes], deliver: Callable[[bytes], object]) -> None:
        def run() -> None:
            data = read()
            self._reactor.call_soon(lambda: deliver(data))

        threading.Thread(target=run, daemon=True).start()

    def _send(self, data: bytes) -> None:
        def taken(answer: Message) -> None:
            size = answer.get("size", 0)
            if self._peek:
                _consume(size)
            if data and size == len(data):
                self.start()

        if data.endswith(b"\n"):
            self._on_line()
        self._node.link.ask("input", taken, job=self._job.id, data=data)


def _is_in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # it is not our controlling terminal
        return False


def _wait_to_read(read: Callable[[], bytes]) -> bytes:
    """Wait for input. An error counts as its end."""
    while True:
        try:
            return read()
        except (BlockingIOError, InterruptedError):  # whoever shares it has made it non-blocking
            select.select([0], [], [])
        except OSError as error:
            if error.errno != errno.EIO or not os.isatty(0):
                return b""
            time.sleep(0.2)  # with SIGTTIN ignored, reads fail until the shell's `fg`


def _read_piece() -> bytes:
    """For a terminal, which cannot be read without consuming. It gives one line at a time."""
    return os.read(0, PIECE)


def _read_line() -> bytes:
    line = bytearray()
    while not line.endswith(b"\n") and (byte := _wait_to_read(lambda: os.read(0, 1))):
        line += byte
    return bytes(line)


def _peek_file() -> bytes:
    return os.pread(0, PIECE, os.lseek(0, 0, os.SEEK_CUR))


def _peek_socket() -> bytes:
    with socket.socket(fileno=os.dup(0)) as sock:
        return sock.recv(PIECE, socket.MSG_PEEK)


def _peek_pipe() -> bytes:
    import ctypes  # `os` has no tee(2), which copies from one pipe to another without consuming

    reader, writer = os.pipe()
    try:
        size = ctypes.CDLL(None, use_errno=True).tee(0, writer, ctypes.c_size_t(PIECE), 0)
        if size < 0:
            raise OSError(ctypes.get_errno(), "tee")
        return os.read(reader, size)
    finally:
        os.close(reader)
        os.close(writer)


_PEEKS = ((stat.S_ISREG, _peek_file), (stat.S_ISSOCK, _peek_socket), (stat.S_ISFIFO, _peek_pipe))


def _consume(size: int) -> None:
    """Skip bytes that were peeked at. They are still there, unless another process reads too."""
    while size and select.select([0], [], [], 0)[0] and (data := os.read(0, size)):
        size -= len(data)
