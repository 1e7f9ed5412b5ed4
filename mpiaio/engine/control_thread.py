"""The control thread: it watches control sockets, and runs the library's Python steps.

The core's progress thread moves messages, and needs no GIL. What does need Python comes here.
This module's functions may be called from any thread. Callbacks must not block.
"""

import heapq
import itertools
import os
import select
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

from mpiaio._binding import (
    dispatch_events,
    event_descriptor,
    set_control_thread,
    start_native_thread,
)

Callback = Callable[[], object]
THREAD_PREFIX = "mpiaio-"


class Timer:
    __slots__ = ("callback",)

    def __init__(self, callback: Callback) -> None:
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        self.callback = None


class _Reactor:
    def __init__(self) -> None:
        self.epoll = select.epoll()
        self.wakeup = event_descriptor()
        self.epoll.register(self.wakeup, select.EPOLLIN)
        self.watchers: dict[int, Callback] = {self.wakeup: self.take_events}
        self.soon: deque[Callback] = deque()
        self.timers: list[tuple[float, int, Timer]] = []  # touched by the thread alone
        self.numbers = itertools.count()
        self.running = True
        self.started = False
        self.thread: int | None = None  # its ident
        self.stopped = threading.Event()

    def run(self) -> None:
        self.thread = threading.get_ident()
        set_control_thread(True)
        try:
            while self.running:
                self.turn()
        except BaseException:
            # Without this thread the rank would hang, sooner or later.
            sys.excepthook(*sys.exc_info())
            sys.stderr.flush()
            os._exit(1)
        set_control_thread(False)
        self.stopped.set()

    def take_events(self) -> None:
        os.eventfd_read(self.wakeup)
        dispatch_events()

    def turn(self) -> None:
        timers = self.timers
        while timers and timers[0][2].callback is None:
            heapq.heappop(timers)
        timeout = max(timers[0][0] - time.monotonic(), 0) if timers else -1
        for fd, _ in self.epoll.poll(timeout):
            if watcher := self.watchers.get(fd):
                watcher()
        for _ in range(len(self.soon)):
            self.soon.popleft()()
        now = time.monotonic()
        while timers and timers[0][0] <= now:
            if callback := heapq.heappop(timers)[2].callback:
                callback()


_reactor = _Reactor()


def block_signals() -> None:
    """Leave signals to the program's threads, so that they interrupt its waits."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
    signal.pthread_sigmask(signal.SIG_BLOCK, set(range(1, signal.SIGRTMIN - 2)) - faults)


def start_thread(name: str, work: Callback) -> None:
    """Start a thread of the library's own, also during the exit. The exit does not wait for it."""
    begun = threading.Event()

    def run() -> None:
        block_signals()
        threading.current_thread().name = THREAD_PREFIX + name
        begun.set()
        work()

    start_native_thread(run)
    begun.wait()  # a thread that first asks for the GIL after the interpreter's end would crash


def start() -> None:
    if not _reactor.started:
        _reactor.started = True
        start_thread("control", _reactor.run)


def stop() -> None:
    if _reactor.started and _reactor.thread != threading.get_ident():
        call_soon(lambda: setattr(_reactor, "running", False))
        _reactor.stopped.wait()


def _replace_in_child() -> None:
    """A forked child has no such thread, and a new engine."""
    global _reactor
    _reactor.epoll.close()
    _reactor = _Reactor()


os.register_at_fork(after_in_child=_replace_in_child)


def watch(fd: int, callback: Callback, writable: bool = False) -> None:
    """Call back while `fd` is readable, or writable; now and then also when it is not."""
    _reactor.watchers[fd] = callback
    _reactor.epoll.register(fd, select.EPOLLOUT if writable else select.EPOLLIN)


def unwatch(fd: int) -> None:
    if _reactor.watchers.pop(fd, None):
        _reactor.epoll.unregister(fd)


def call_soon(callback: Callback) -> None:
    _reactor.soon.append(callback)
    os.eventfd_write(_reactor.wakeup, 1)


def timed_callbacks() -> list[Callback]:
    """What is due at some later time. Only the thread itself may ask."""
    return [timer.callback for _, _, timer in _reactor.timers if timer.callback]


def call_later(seconds: float, callback: Callback) -> Timer:
    timer = Timer(callback)
    entry = (time.monotonic() + seconds, next(_reactor.numbers), timer)
    call_soon(lambda: heapq.heappush(_reactor.timers, entry))
    return timer
