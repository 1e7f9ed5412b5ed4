"""Driving the engine from a program's event loop. Imported only once a request is a future."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

from mpiaio.engine import doorbell, progress
from mpiaio.requests.ticket import Ticket

drivers: dict[asyncio.AbstractEventLoop, "LoopDriver"] = {}
os.register_at_fork(after_in_child=drivers.clear)


class LoopDriver:
    """While the loop has waiters, either a poll is queued on it, or it listens to the doorbell.

    Only the loop's thread touches this.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.thread = threading.get_ident()
        self._waiters = 0
        self._poll_queued = False
        self._poll_until = 0.0
        self._listening = False
        self._has_readers = False

    def hold(self) -> None:
        self.thread = threading.get_ident()
        self._waiters += 1
        self._keep_polling()

    def release(self) -> None:
        self._waiters -= 1
        if not self._waiters:
            self._listen(False)

    def _listen(self, listening: bool) -> None:
        if listening != self._listening:
            self._listening = listening
            progress.listen(listening)
        if listening and not self._has_readers:
            self._has_readers = True
            for fd in doorbell.descriptors():
                self.loop.add_reader(fd, self._answer)

    def _keep_polling(self) -> None:
        self._poll_until = time.monotonic() + progress.poll_seconds()
        self._listen(False)
        self._queue_poll()

    def _queue_poll(self) -> None:
        if not self._poll_queued:
            self._poll_queued = True
            self.loop.call_soon(self._poll)

    def _poll(self) -> None:
        self._poll_queued = False
        if not self._waiters:
            return
        polling = time.monotonic() < self._poll_until
        if polling:
            self._queue_poll()
        else:
            self._listen(True)
        worked = True  # if this is interrupted
        try:
            worked = progress.poll()
        finally:
            if worked:
                self._keep_polling()
            elif polling and not progress.give_way():
                self._poll_until = 0

    def _answer(self) -> None:
        if not self._waiters:
            self._has_readers = False
            for fd in doorbell.descriptors():
                self.loop.remove_reader(fd)
            return
        self._keep_polling()
        progress.answer_bell()
        progress.poll()


def _driver_of(loop: asyncio.AbstractEventLoop) -> LoopDriver:
    driver = drivers.get(loop)
    if driver is None:
        for old in list(drivers):
            if old.is_closed() and (stale := drivers.pop(old, None)):
                stale._listen(False)
        driver = drivers[loop] = LoopDriver(loop)
    return driver


def current_loop() -> asyncio.AbstractEventLoop:
    return asyncio.get_event_loop()


class Waiter:
    """One done-callback of a request. Whoever takes it off the ticket's list delivers it."""

    __slots__ = ("callback", "context", "driver", "operation", "request", "ticket")

    def __init__(
        self, request: Any, ticket: Ticket, callback: Callable[[Any], object], context: Context
    ) -> None:
        self.request, self.ticket, self.callback, self.context = request, ticket, callback, context
        self.operation = operation = ticket.operation
        self.driver = _driver_of(current_loop())
        if ticket.waiters is None:
            ticket.waiters = []
        ticket.waiters.append(self)
        self.driver.hold()
        if operation is None or ticket.retracted:
            self()
        else:
            operation.notify(self)

    def __call__(self, operation: object = None, cancelled: bool = False) -> None:
        """Wake the loop, from any thread."""
        if self.claim():
            self._on_loop(self._deliver, cancelled or self.ticket.retracted)

    def claim(self) -> bool:
        try:
            (self.ticket.waiters or []).remove(self)
        except ValueError:
            return False
        if self.operation is not None:
            self.operation.forget(self)
        return True

    def withdraw(self) -> bool:
        if not self.claim():
            return False
        self._on_loop(self.driver.release)
        return True

    def _on_loop(self, function: Callable[..., object], *args: object) -> None:
        loop = self.driver.loop
        if asyncio._get_running_loop() is loop:
            loop.call_soon(function, *args, context=self.context)
        else:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(function, *args, context=self.context)

    def _deliver(self, cancelled: bool) -> None:
        self.driver.release()
        # Somebody may have awaited the request again since, but this callback is owed a cancel.
        self.ticket.showing_cancel = cancelled
        try:
            self.callback(self.request)
        finally:
            self.ticket.showing_cancel = False
