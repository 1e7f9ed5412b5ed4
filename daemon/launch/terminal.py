"""The launcher's output streams.

Other processes share their descriptors, so these must stay blocking. A thread does the writing, so
that a slow reader does not hold up the launcher's loop.
"""

import contextlib
import errno
import os
import queue
import select
import threading
from collections.abc import Callable

from mpiaiod.reactor import Callback, Reactor, Timer

# How long the start of a line waits for its end. A prompt should not keep a person waiting.
HOLD_SECONDS = 0.5
PROMPT_HOLD_SECONDS = 0.05
LONGEST_LINE = 16 << 20


class Terminal:
    """Standard output and standard error, which never get two writers on one line."""

    def __init__(self, reactor: Reactor, on_error: Callable[[OSError], object]) -> None:
        self._reactor = reactor
        self._on_error = on_error
        self._queue: queue.SimpleQueue[tuple[int, bytes] | Callback | None] = queue.SimpleQueue()
        self._screen = {1: 1, 2: 1 if os.path.sameopenfile(1, 2) else 2}
        self._in_mid_line: dict[int, object] = {}  # for each screen, who left a line open
        self._thread = threading.Thread(target=self._write_all, daemon=True)
        self._thread.start()

    def write(self, fd: int, writer: object, tag: bytes, data: bytes) -> None:
        """Write for `writer`, with `tag` before each line."""
        screen = self._screen[fd]
        last = self._in_mid_line.pop(screen, None)
        if not data.endswith(b"\n"):
            self._in_mid_line[screen] = writer
        if tag:
            data = data[:-1].replace(b"\n", b"\n" + tag) + data[-1:]
        if last != writer:
            data = (tag if last is None else b"\n" + tag) + data
        self._queue.put((fd, data))

    def say(self, text: str) -> None:
        """Print a message of the launcher's own."""
        self.write(2, self, b"", _own_line(text))

    def note_echoed_line(self) -> None:
        """The user pressed Enter, which ended the prompt's line."""
        self._in_mid_line.clear()

    def when_written(self, callback: Callback) -> None:
        """Call back once everything so far has been written."""
        self._queue.put(callback)

    def close(self, timeout: float | None) -> bool:
        """Write what is left. False if the reader has not taken it in that time."""
        self._queue.put(None)
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _write_all(self) -> None:
        failed: set[int] = set()
        last_byte = {1: b"\n", 2: b"\n"}
        while item := self._queue.get():
            if callable(item):
                self._reactor.call_soon(item)
                continue
            fd, data = item
            if fd in failed:
                continue
            try:
                _write_fully(fd, data)
                last_byte[self._screen[fd]] = data[-1:]
            except OSError as error:
                failed.add(fd)
                self._on_error(error)
                if error.errno != errno.EPIPE:
                    _report_lost_output(error, last_byte[self._screen[2]] != b"\n")


def _own_line(text: str) -> bytes:
    return os.fsencode(f"mpiaio-launch: {text}\n")


def _report_lost_output(error: OSError, in_mid_line: bool) -> None:
    """Bypass the queue and the loop: both may have ended before the last write fails."""
    line = _own_line(f"cannot write the job's output: {error.strerror}")
    with contextlib.suppress(OSError):
        _write_fully(2, b"\n" * in_mid_line + line)


def _write_fully(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:  # whoever shares it has made it non-blocking
            select.select([], [fd], [])


class Lines:
    """Gathers one stream of one process into whole lines.

    An unfinished line is written once it has waited for `hold` seconds, and `catch_up` has called
    back: its end may only be stuck behind a slow reader.
    """

    def __init__(
        self,
        reactor: Reactor,
        write: Callable[[bytes], object],
        hold: float,
        catch_up: Callable[[Callback], object],
    ) -> None:
        self._catch_up = catch_up
        self._reactor = reactor
        self._write = write
        self._hold = hold
        self._partial = bytearray()
        self._timer: Timer | None = None

    def feed(self, data: bytes) -> None:
        end = data.rfind(b"\n") + 1
        if end:
            self._partial += data[:end]
            self.flush()
        self._partial += data[end:]
        if len(self._partial) > LONGEST_LINE:
            self.flush()
        # A large piece is bulk output and no prompt, so its line's wait starts again.
        elif self._partial and (not self._timer or len(data) >= select.PIPE_BUF):
            self._wait_for_end()

    def _wait_for_end(self) -> None:
        def flush_if_unchanged() -> None:
            if self._timer is timer:
                self.flush()

        if self._timer:
            self._timer.cancel()
        timer = self._reactor.call_later(self._hold, lambda: self._catch_up(flush_if_unchanged))
        self._timer = timer

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._partial:
            self._write(bytes(self._partial))
            self._partial.clear()
