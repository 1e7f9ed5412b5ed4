"""A pool's worker: it runs one task at a time. A spawned one calls `main`."""

import contextlib
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from mpiaio import MPI
from mpiaio._binding import BufferDescriptor, Context, Operation, block, wait
from mpiaio.engine import control_thread
from mpiaio.futures import functions, protocol
from mpiaio.futures.protocol import ANSWER, CANCEL, RAISED, RETURNED, STARTED, STOPPED, TASK
from mpiaio.late_import import prepare_for_uvloop
from mpiaio.runtime.bootstrap import exits

if TYPE_CHECKING:
    import asyncio

_INTERRUPT = signal.SIGRTMIN + 1
_REPEAT_SECONDS = 0.1

is_spawned = False  # this process is a spawned worker
_replaced_handlers: dict[int, Any] = {}
_forking = threading.local()  # `held` has the signals that the thread has blocked for its fork


def _ignore_signals() -> None:
    """With a handler that does nothing, since a program that a task runs would inherit SIG_IGN."""
    for number in (signal.SIGINT, signal.SIGTERM):
        handler = signal.signal(number, lambda *_: None)
        _replaced_handlers.setdefault(number, signal.SIG_DFL if handler is None else handler)


def _restore_signals() -> None:
    while _replaced_handlers:
        signal.signal(*_replaced_handlers.popitem())


def _before_fork() -> None:
    """multiprocessing ends its children by SIGTERM, which may come before a child has got its
    handlers back. A blocked signal waits for that.
    """
    ignored = set(_replaced_handlers)
    _forking.held = ignored - signal.pthread_sigmask(signal.SIG_BLOCK, ignored)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _forking.held)


os.register_at_fork(after_in_child=_restore_signals)
os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


@contextlib.contextmanager
def signals_left_to_owner() -> Iterator[None]:
    """The owner decides what follows Ctrl-C or SIGTERM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _ignore_signals()
    try:
        yield
    finally:
        _restore_signals()


class _Interrupted(BaseException):
    """Raised in a function whose task is cancelled."""


class Worker:
    """Serves a rank of a context. The control thread takes cancellations, and passes them on.

    Args:
        on_owner_lost: Is called on that thread, whatever the task does.
    """

    def __init__(self, context: Context, owner: int, on_owner_lost: Callable[[], object]) -> None:
        self._context, self._owner, self._on_owner_lost = context, owner, on_owner_lost
        self._can_interrupt = threading.current_thread() is threading.main_thread()
        self._number = 0  # of the latest task, from 1
        self._cancelled = 0  # the number of the latest task that was cancelled
        self._in_function = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._awaited: asyncio.Future[Any] | None = None

    def serve(self) -> None:
        """Until the owner says to leave. Raises MPI.ProcessFailed if it has gone without."""
        context, owner = self._context, self._owner
        if self._can_interrupt:
            # The handler is never removed: an interrupt that came late would then kill the process.
            signal.signal(_INTERRUPT, self._take_interrupt)
        self._listen()
        try:
            while answer := self._answer(block(context.recv_payload(owner, TASK))):
                block(context.send(answer, owner, ANSWER))
                del answer  # which may hold large arrays
        finally:
            self._on_owner_lost = lambda: None
            self._cancellation.cancel()
            if self._loop is not None:
                self._loop.close()

    # ---- Cancellation ----

    def _listen(self) -> None:
        self._cancellation = self._context.recv_payload(self._owner, CANCEL)
        self._cancellation.then(self._take_cancellation)

    def _take_cancellation(self, receive: Operation[Any]) -> None:
        if receive.error is not None:
            self._on_owner_lost()
        elif not receive.cancelled:
            # The task's thread sets its fields and then reads this one, so one of the two acts.
            self._cancelled = protocol.decode(receive.result())
            if (loop := self._loop) is not None and self._awaited is not None:
                with contextlib.suppress(RuntimeError):  # the loop has been closed
                    loop.call_soon_threadsafe(self._cancel_awaited)
            elif self._can_interrupt:
                self._interrupt()
            self._listen()

    def _interrupt(self) -> None:
        """Signal until the function stops: a signal just before a system call does not end it."""
        if self._in_function and self._cancelled == self._number:
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
            control_thread.call_later(_REPEAT_SECONDS, self._interrupt)

    def _cancel_awaited(self) -> None:
        if self._awaited is not None and self._cancelled == self._number:
            self._awaited.cancel()

    def _take_interrupt(self, *_: object) -> None:
        if self._in_function and self._cancelled == self._number:
            self._in_function = False
            raise _Interrupted

    # ---- Tasks ----

    def _answer(self, payload: BufferDescriptor) -> BufferDescriptor | None:
        """None if it is time to leave."""
        if not payload.nbytes:
            return None
        self._number += 1
        wait(self._context.send(b"", self._owner, STARTED))
        try:
            return protocol.encode(self._run(*protocol.decode(payload)), snapshot=False)
        except _Interrupted:
            return protocol.encode((STOPPED, True), snapshot=False)
        except BaseException as error:
            if self._cancelled == self._number:
                return protocol.encode((STOPPED, False), snapshot=False)
            return protocol.encode((RAISED, protocol.describe_error(error)), snapshot=False)

    def _run(self, packed: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, Any]:
        function = functions.unpacked(packed)
        try:
            self._in_function = True
            if self._cancelled == self._number:
                return STOPPED, False
            result = function(*args, **kwargs)
        finally:
            self._in_function = False
        if hasattr(type(result), "__await__"):
            result = self._await(result)
        return RETURNED, result

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        """All tasks share one loop, so they can share a client or a connection too."""
        prepare_for_uvloop()
        import asyncio

        import uvloop

        loop = self._loop = self._loop or uvloop.new_event_loop()
        self._awaited = awaited = asyncio.ensure_future(awaitable, loop=loop)
        try:
            self._cancel_awaited()
            return loop.run_until_complete(awaited)
        finally:
            self._awaited = None


def _exit_at_once() -> None:
    """Nobody wants the task's result any more."""
    exits.flush_output()
    os._exit(0)


def main() -> None:
    global is_spawned
    is_spawned = True
    _ignore_signals()
    try:
        Worker(MPI.Comm.Get_parent()._state.context, 0, _exit_at_once).serve()
    except MPI.ProcessFailed:
        _exit_at_once()
