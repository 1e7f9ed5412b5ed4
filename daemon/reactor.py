"""The event loop of the launcher, the daemon and a rank's control thread.

Importing asyncio would take longer than the rest of a launch.
"""

import contextlib
import heapq
import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable

Callback = Callable[[], object]
_WAKE = (1).to_bytes(8, sys.byteorder)  # suits an eventfd as well as a pipe


class Timer:
    """A call that is due at some time."""

    def __init__(self, seconds: float, callback: Callback) -> None:
        self.due = time.monotonic() + seconds
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        self.callback = None

    def __lt__(self, other: "Timer") -> bool:
        return self.due < other.due


class Reactor:
    """Calls back for descriptors, timers and signals.

    A descriptor's callback can be called when there is nothing to do, so it must not block.

    Args:
        epoll: Replaces `poll`. It lets other threads add descriptors while the loop waits, but
            refuses regular files.
        eventfd: Replaces the pipe that wakes the loop. `on_signal` needs the pipe.
    """

    def __init__(self, epoll: "select.epoll | None" = None, eventfd: int | None = None) -> None:
        self.timers: list[Timer] = []  # a heap
        self._poll = epoll or select.poll()
        self._units_per_second = 1 if epoll else 1000
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._soon: deque[Callback] = deque()
        self._running = True
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._woken, self._wake = os.pipe2(flags) if eventfd is None else (eventfd, eventfd)
        self.on_readable(self._woken, lambda: os.read(self._woken, 4096))

    def on_readable(self, fd: int, callback: Callback | None) -> None:
        """Set the callback, or remove it with None."""
        self._set(self._readers, fd, callback)

    def on_writable(self, fd: int, callback: Callback | None) -> None:
        """Set the callback, or remove it with None."""
        self._set(self._writers, fd, callback)

    def on_signal(self, number: int, callback: Callback) -> None:
        """Call back from the loop, not from the middle of other code."""
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(number, lambda *_: self.call_soon(callback))

    def call_soon(self, callback: Callback) -> None:
        """The one method that other threads may call."""
        self._soon.append(callback)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake, _WAKE)

    def call_later(self, seconds: float, callback: Callback) -> Timer:
        return self.add_timer(Timer(seconds, callback))

    def add_timer(self, timer: Timer) -> Timer:
        heapq.heappush(self.timers, timer)
        if len(self.timers) % 256 == 0:  # or cancelled timers with distant times would pile up
            self.timers = sorted(timer for timer in self.timers if timer.callback)
        return timer

    def stop(self) -> None:
        self._running = False

    def run(self) -> None:
        """Run until `stop`. Input comes before the timers, which often wait for it."""
        while self._running:
            ready = self._poll.poll(self._timeout())
            now = time.monotonic()
            for fd, events in ready:
                if events & ~select.POLLOUT and (callback := self._readers.get(fd)):
                    callback()
                if events & ~select.POLLIN and (callback := self._writers.get(fd)):
                    callback()
            for _ in range(len(self._soon)):  # those that they add must not starve the input
                self._soon.popleft()()
            while self.timers and self.timers[0].due <= now:
                if callback := heapq.heappop(self.timers).callback:
                    callback()

    def _timeout(self) -> float | None:
        while self.timers and self.timers[0].callback is None:
            heapq.heappop(self.timers)
        if not self.timers:
            return None
        return self._units_per_second * min(max(self.timers[0].due - time.monotonic(), 0), 3600)

    def _set(self, callbacks: dict[int, Callback], fd: int, callback: Callback | None) -> None:
        is_registered = fd in self._readers or fd in self._writers
        if callback:
            callbacks[fd] = callback
        elif not callbacks.pop(fd, None):
            return
        events = select.POLLIN * (fd in self._readers) | select.POLLOUT * (fd in self._writers)
        if not events:
            self._poll.unregister(fd)
        elif is_registered:
            self._poll.modify(fd, events)
        else:
            self._poll.register(fd, events)


def read_some(fd: int) -> bytes | None:
    """What a non-blocking descriptor has: None if nothing yet, and empty at its end."""
    try:
        return os.read(fd, 1 << 16)
    except BlockingIOError:
        return None
    except OSError:
        return b""


class BufferedWriter:
    """Writes to a descriptor without blocking. Once the reader has gone, data is dropped."""

    def __init__(self, reactor: Reactor, fd: int) -> None:
        os.set_blocking(fd, False)
        self.backlog = bytearray()
        self.broken = False
        self._reactor = reactor
        self._fd = fd
        self._drained: Callback | None = None

    def write(self, data: bytes, drained: Callback | None = None) -> None:
        """Call `drained` once the backlog is gone."""
        self._drained = drained
        self.backlog += data
        self._flush()

    def close(self) -> None:
        self.broken = True
        self._reactor.on_writable(self._fd, None)
        os.close(self._fd)

    def _flush(self) -> None:
        if not self.broken:
            try:
                del self.backlog[: os.write(self._fd, self.backlog)]
            except BlockingIOError:
                pass
            except OSError:
                self.broken = True
            waiting = self.backlog and not self.broken
            self._reactor.on_writable(self._fd, self._flush if waiting else None)
        if self.broken:
            self.backlog.clear()
        if self._drained and not self.backlog:
            drained, self._drained = self._drained, None
            drained()
