"""Time and sockets as operations, for coroutine operations."""

import select

from mpiaio._binding import Operation
from mpiaio.engine import control_thread


def sleep(seconds: float) -> Operation[None]:
    slept: Operation[None] = Operation()
    control_thread.call_later(seconds, slept.finish)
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
        self._timer: control_thread.Timer | None = None
        control_thread.call_soon(lambda: self._begin(seconds, writable))

    def give_up(self) -> None:
        """Stop waiting. The descriptor must stay open until the operation is done."""
        control_thread.call_soon(lambda: self._end(False))

    # These run on the control thread alone, so they need no lock.
    def _begin(self, seconds: float | None, writable: bool) -> None:
        control_thread.watch(self._fd, lambda: self._end(True), writable)
        if seconds is not None:
            # The program may have held the GIL for all that time since the thread's last poll.
            self._timer = control_thread.call_later(
                seconds, lambda: self._end(is_ready(self._fd, writable))
            )

    def _end(self, ready: bool) -> None:
        if not self.done:
            control_thread.unwatch(self._fd)
            if self._timer:
                self._timer.cancel()
            self.finish(ready)
