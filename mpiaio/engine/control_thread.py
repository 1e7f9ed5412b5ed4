"""The control thread: it watches control sockets, and runs the library's Python steps.

The core's progress thread moves messages, and needs no GIL. What does need Python comes here.
This module's functions may be called from any thread. Callbacks must not block. Coroutines
await time and sockets through `sleep` and `Readiness`.
"""

import os
import select
import signal
import sys
import threading

from mpiaio._binding import (
    Operation,
    dispatch_events,
    event_descriptor,
    set_control_thread,
    start_native_thread,
)
from mpiaiod.reactor import Callback, Reactor
from mpiaiod.reactor import Timer as Timer

THREAD_PREFIX = "mpiaio-"

# Whatever may yet complete an operation without a message, such as a file worker or an open port.
# Its owner adds and removes it. While there is any, the rank is not deadlocked.
pending_work: set[object] = set()


class _RoutineTimer(Timer):
    """It recurs without completing anything, so it is no pending work."""


class _ControlThread:
    def __init__(self) -> None:
        self.epoll = select.epoll()
        self.reactor = Reactor(self.epoll, event_descriptor())
        self.reactor.on_readable(event_descriptor(), _take_events)
        self.started = False
        self.ident: int | None = None
        self.stopped = threading.Event()

    def run(self) -> None:
        self.ident = threading.get_ident()
        set_control_thread(True)
        try:
            self.reactor.run()
        except BaseException:
            # Without this thread the rank would hang, sooner or later.
            sys.excepthook(*sys.exc_info())
            sys.stderr.flush()
            os._exit(1)
        set_control_thread(False)
        self.stopped.set()


def _take_events() -> None:
    os.eventfd_read(event_descriptor())
    dispatch_events()


_control = _ControlThread()


def block_signals() -> None:
    """Leave signals to the program's threads, so that they interrupt its waits."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
    signal.pthread_sigmask(signal.SIG_BLOCK, set(range(1, signal.SIGRTMIN - 2)) - faults)


class _WithoutDestructor:
    pass


def _make_known(name: str) -> None:
    """Enter the calling thread in `threading`'s table, with no destructor to take it out again.

    From 3.13, `threading` keeps one in a thread-local variable. In a forked child it takes the
    parent's lock on the table, and so hangs if another thread held that lock at the fork.
    """
    threading.current_thread().name = name
    if sys.version_info >= (3, 13):
        own = vars(threading)["_thread_local_info"]
        if remover := getattr(own, "_track_dummy_thread_ref", None):
            remover.__class__ = _WithoutDestructor


def start_thread(name: str, work: Callback) -> None:
    """Start a thread of the library's own, also during the exit. The exit does not wait for it."""
    begun = threading.Event()

    def run() -> None:
        block_signals()
        _make_known(THREAD_PREFIX + name)
        begun.set()
        try:
            work()
        finally:
            # Or `threading` would take the next thread that gets this ident, which may be a
            # compiled program's, for ours.
            threading._active.pop(threading.get_ident(), None)  # type: ignore[attr-defined]

    start_native_thread(run)
    begun.wait()  # a thread that first asks for the GIL after the interpreter's end would crash


def start() -> None:
    if not _control.started:
        _control.started = True
        start_thread("control", _control.run)


def stop() -> None:
    if _control.started and _control.ident != threading.get_ident():
        call_soon(_control.reactor.stop)
        _control.stopped.wait()


def _replace_in_child() -> None:
    """A forked child has no such thread, and a new engine."""
    global _control
    pending_work.clear()
    _control.epoll.close()
    _control = _ControlThread()


os.register_at_fork(after_in_child=_replace_in_child)


def watch(fd: int, callback: Callback, writable: bool = False) -> None:
    """Call back while `fd` is readable, or writable; now and then also when it is not."""
    (_control.reactor.on_writable if writable else _control.reactor.on_readable)(fd, callback)


def unwatch(fd: int) -> None:
    _control.reactor.on_readable(fd, None)
    _control.reactor.on_writable(fd, None)


def call_soon(callback: Callback) -> None:
    _control.reactor.call_soon(callback)


def is_scheduled(callback: Callback) -> bool:
    """Whether it is due at some later time. Only the thread itself may ask."""
    return any(timer.callback == callback for timer in _control.reactor.timers)


def has_pending_work() -> bool:
    """Timers count too. Only the thread itself may ask."""
    timers = _control.reactor.timers
    return bool(pending_work) or any(t.callback and type(t) is not _RoutineTimer for t in timers)


def call_later(seconds: float, callback: Callback, routine: bool = False) -> Timer:
    timer = (_RoutineTimer if routine else Timer)(seconds, callback)
    call_soon(lambda: _control.reactor.add_timer(timer))
    return timer


def sleep(seconds: float) -> Operation[None]:
    slept: Operation[None] = Operation()
    call_later(seconds, slept.finish)
    return slept


def is_ready(fd: int, writable: bool = False) -> bool:
    """Whether a read (or a write) would return at once, be it with an error."""
    poller = select.poll()
    poller.register(fd, select.POLLOUT if writable else select.POLLIN)
    return bool(poller.poll(0))


class Readiness(Operation[bool]):
    """True once `fd` may be readable (or writable). False when the time is up, or on `give_up`."""

    def __init__(self, fd: int, seconds: float | None = None, writable: bool = False) -> None:
        self._fd = fd
        self._timer: Timer | None = None
        call_soon(lambda: self._begin(seconds, writable))

    def give_up(self) -> None:
        """Stop waiting. The descriptor must stay open until the operation is done."""
        call_soon(lambda: self._end(False))

    # These run on the control thread alone, so they need no lock.
    def _begin(self, seconds: float | None, writable: bool) -> None:
        watch(self._fd, lambda: self._end(True), writable)
        if seconds is not None:
            # The program may have held the GIL for all that time since the thread's last poll.
            self._timer = call_later(seconds, lambda: self._end(is_ready(self._fd, writable)))

    def _end(self, ready: bool) -> None:
        if not self.done:
            unwatch(self._fd)
            if self._timer:
                self._timer.cancel()
            self.finish(ready)
