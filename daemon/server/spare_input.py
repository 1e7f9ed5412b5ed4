"""A second reader of rank 0's standard input, through which debuggers get their commands."""

import os
from collections.abc import Callable

from mpiaiod.reactor import Reactor


class SpareInput:
    """It takes single lines, and leaves the rest in the pipe for the rank."""

    def __init__(self, reactor: Reactor, pipe: int) -> None:
        self._reactor = reactor
        # Opened anew, since a duplicate would make the rank's end non-blocking too.
        self.fd = os.open(f"/proc/self/fd/{pipe}", os.O_RDONLY | os.O_NONBLOCK)
        self._line = bytearray()

    def take_line(self, deliver: Callable[[bytes], object]) -> None:
        """At the end of the input, the line is empty."""

        def read() -> None:
            try:
                while not self._line.endswith(b"\n") and (byte := os.read(self.fd, 1)):
                    self._line += byte
            except BlockingIOError:
                self._reactor.on_readable(self.fd, read)
                return
            self._reactor.on_readable(self.fd, None)
            line, self._line = bytes(self._line), bytearray()
            deliver(line)

        read()

    def close(self) -> None:
        self._reactor.on_readable(self.fd, None)
        os.close(self.fd)
