"""Rank 0's standard input, where the launcher has to forward it."""

import fcntl
import mmap
import os
import sys
import termios
from collections.abc import Callable

from mpiaiod.reactor import Reactor, Timer

RECHECK_SECONDS = 0.01


class InputPipe:
    """Tells how much of what it was given has been read, so that the launcher consumes no more.

    The pipe holds one page. Linux then reports it as writable only when it is empty.
    """

    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self.reader, writer = os.pipe()  # the rank inherits this end
        self._writer: int | None = writer
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, mmap.PAGESIZE)
        # For debuggers. It is opened anew, since a duplicate would make the rank's end
        # non-blocking too.
        self._spare = os.open(f"/proc/self/fd/{self.reader}", os.O_RDONLY | os.O_NONBLOCK)
        self._line = bytearray()
        self._data = b""
        self._written = 0
        self._taken: Callable[[int], object] | None = None
        self._recheck: Timer | None = None

    def feed(self, data: bytes, taken: Callable[[int], object]) -> None:
        """Call back with the number of bytes read: all of them, or fewer if the job ends first."""
        self._data, self._written, self._taken = data, 0, taken
        self._write_when_empty()

    def end(self) -> None:
        """The rank reads the end of its input next."""
        if self._writer is not None:
            self._reactor.on_writable(self._writer, None)
            os.close(self._writer)
            self._writer = None

    def take_line(self, deliver: Callable[[bytes], object]) -> None:
        """Read a debugger's command, and leave the rest for the rank. It is empty at the end."""

        def read() -> None:
            try:
                while not self._line.endswith(b"\n") and (byte := os.read(self._spare, 1)):
                    self._line += byte
            except BlockingIOError:
                self._reactor.on_readable(self._spare, read)
                return
            self._reactor.on_readable(self._spare, None)
            line, self._line = bytes(self._line), bytearray()
            deliver(line)

        read()

    def close(self) -> None:
        if self._recheck:
            self._recheck.cancel()
        self._report()
        self.end()
        self._reactor.on_readable(self._spare, None)
        os.close(self._spare)
        os.close(self.reader)

    def _unread(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._spare, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _report(self) -> None:
        taken, self._taken = self._taken, None
        if taken:
            taken(self._written - self._unread())

    def _write_when_empty(self) -> None:
        if self._writer is not None:
            self._reactor.on_writable(self._writer, self._write)

    def _write(self) -> None:
        assert self._writer is not None
        if self._unread():  # the rank has enlarged the pipe, so it is always writable
            self._reactor.on_writable(self._writer, None)
            self._recheck = self._reactor.call_later(RECHECK_SECONDS, self._write_when_empty)
        elif page := self._data[self._written : self._written + mmap.PAGESIZE]:
            self._written += os.write(self._writer, page)
        else:
            self._reactor.on_writable(self._writer, None)
            self._report()
