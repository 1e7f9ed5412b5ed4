"""Driving the engine from a program's event loop. Imported only once a request is a future."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from mpiaio.engine import doorbell, progress

drivers: dict[asyncio.AbstractEventLoop, "LoopDriver"] = {}
os.register_at_fork(after_in_child=drivers.clear)


class LoopDriver:
    """While the loop has waiters, either a poll is queued on it, or it listens to the doorbell.

    Only the loop's thread touches this.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.thread = threading.get_ident()
        # Calls, each with its argument, to make once in the poll that `hold` has queued.
        self.before_poll: set[tuple[Callable[[Any], object], Any]] = set()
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
            while self.before_poll:
                function, argument = self.before_poll.pop()
                function(argument)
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


def driver_of(loop: asyncio.AbstractEventLoop) -> LoopDriver:
    driver = drivers.get(loop)
    if driver is None:
        for old in list(drivers):
            if old.is_closed() and (stale := drivers.pop(old, None)):
                stale._listen(False)
        driver = drivers[loop] = LoopDriver(loop)
    return driver
