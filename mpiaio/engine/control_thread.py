"""The control thread: it watches control sockets, and runs the library's Python steps.

The core's progress thread moves messages, and needs no GIL. What does need Python comes here.
This module's functions may be called from any thread. Callbacks must not block.
"""

import os
import select
import signal
import sys
import threading

from mpiaio._binding import (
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


_thread = _ControlThread()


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
    if not _thread.started:
        _thread.started = True
        start_thread("control", _thread.run)


def stop() -> None:
    if _thread.started and _thread.ident != threading.get_ident():
        call_soon(_thread.reactor.stop)
        _thread.stopped.wait()


def _replace_in_child() -> None:
    """A forked child has no such thread, and a new engine."""
    global _thread
    pending_work.clear()
    _thread.epoll.close()
    _thread = _ControlThread()


os.register_at_fork(after_in_child=_replace_in_child)


def watch(fd: int, callback: Callback, writable: bool = False) -> None:
    """Call back while `fd` is readable, or writable; now and then also when it is not."""
    (_thread.reactor.on_writable if writable else _thread.reactor.on_readable)(fd, callback)


def unwatch(fd: int) -> None:
    _thread.reactor.on_readable(fd, None)
    _thread.reactor.on_writable(fd, None)


def call_soon(callback: Callback) -> None:
    _thread.reactor.call_soon(callback)


def is_scheduled(callback: Callback) -> bool:
    """Whether it is due at some later time. Only the thread itself may ask."""
    return any(timer.callback == callback for timer in _thread.reactor.timers)


def has_pending_work() -> bool:
    """Timers count too. Only the thread itself may ask."""
    timers = _thread.reactor.timers
    return bool(pending_work) or any(t.callback and type(t) is not _RoutineTimer for t in timers)


def call_later(seconds: float, callback: Callback, routine: bool = False) -> Timer:
    timer = (_RoutineTimer if routine else Timer)(seconds, callback)
    call_soon(lambda: _thread.reactor.add_timer(timer))
    return timer
