"""The side of a request that asyncio sees."""

import contextvars
from collections.abc import Callable, Generator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from mpiaio.engine import progress
from mpiaio.requests.status import Status
from mpiaio.requests.ticket import Ticket

if TYPE_CHECKING:
    import asyncio

    _Base = asyncio.Future  # in its stub, `asyncio.wait` takes nothing else
else:
    _Base = Generic

T_co = TypeVar("T_co", covariant=True)


@cache
def _loop_driver() -> ModuleType:
    from mpiaio.requests import loop_driver  # a program that never awaits is spared asyncio

    return loop_driver


class FutureProtocol(_Base[T_co]):  # type: ignore[type-var]
    """A future that belongs to no loop: each callback goes to the loop that added it."""

    __slots__ = ()
    _state: Ticket  # type: ignore[assignment]

    if TYPE_CHECKING:  # `Request` has it from `Awaitable`

        def __await__(self) -> Generator[Any, None, T_co]: ...

    # A task clears this flag after each yield, which would race between threads.
    @property
    def _asyncio_future_blocking(self) -> bool:
        return True

    @_asyncio_future_blocking.setter
    def _asyncio_future_blocking(self, value: bool) -> None:
        pass

    @property
    def _cancel_message(self) -> Any:
        return self._state.cancel_message

    def _make_cancelled_error(self) -> "asyncio.CancelledError":
        import asyncio

        message = self._state.cancel_message
        return asyncio.CancelledError(*(() if message is None else (message,)))

    def _check_done(self) -> None:
        if self.cancelled():
            if not self._state.pending and self._state.retracted:
                self._state.collect(None)
            raise self._make_cancelled_error()
        if not self.done():
            import asyncio

            raise asyncio.InvalidStateError("the request is still pending")

    @property
    def status(self) -> Status | None:
        """The status once it is complete, and None before. It tells who sent an object."""
        operation = self._state.operation
        return self._state.status() if operation is not None and operation.done else None

    def get_loop(self) -> "asyncio.AbstractEventLoop":
        """Return the caller's event loop."""
        # asyncio asks this first of a future that it is given, so a new wait begins here.
        self._state.abandoned = self._state.showing_cancel = False
        loop: asyncio.AbstractEventLoop = _loop_driver().current_loop()
        return loop

    def done(self) -> bool:
        """Return whether the request is complete or cancelled, as a future."""
        operation = self._state.operation
        if operation is None or operation.done or self.cancelled():
            return True
        progress.poll()
        return operation.done

    def cancelled(self) -> bool:
        """Return whether `cancel` ended the awaiting."""
        ticket = self._state
        return ticket.retracted or ticket.abandoned or ticket.showing_cancel

    def result(self) -> T_co:
        """Return what awaiting gives, and end the request as `Wait` does.

        Raises:
            asyncio.InvalidStateError: If it is still pending.
            asyncio.CancelledError: If it was cancelled.
        """
        self._check_done()
        value: T_co = self._state.result()
        return value

    def exception(self) -> BaseException | None:
        """Return the error that `result` would raise, or None."""
        self._check_done()
        return self._state.failure()

    def cancel(self, msg: Any = None) -> bool:
        """Cancel as a future: wake those who await, and lose nothing.

        A receive is withdrawn, and a message that nobody has read goes back ahead of later ones.
        A send, a collective or a file access runs on, and can be waited for or awaited again.

        Returns:
            False if it was too late.
        """
        ticket = self._state
        operation = ticket.operation
        if operation is None or ticket.retracted or (operation.done and operation.consumed):
            return False
        ticket.cancel_message = msg
        ticket.retracted = True  # first, since retracting wakes the waiters on other threads
        try:
            retracted = operation.retract()
        except BaseException:
            ticket.retracted = False
            raise
        if not retracted:
            ticket.retracted = False
            if operation.done:
                return False
            ticket.abandoned = True
        for waiter in list(ticket.waiters or ()):
            waiter(cancelled=True)
        return True

    def add_done_callback(
        self, fn: Callable[[Self], object], /, *, context: contextvars.Context | None = None
    ) -> None:
        """Call `fn(request)` in the caller's event loop when the request is done."""
        self._state.abandoned = self._state.showing_cancel = False
        context = contextvars.copy_context() if context is None else context
        _loop_driver().Waiter(self, self._state, fn, context)

    def remove_done_callback(self, fn: Callable[[Self], object], /) -> int:
        """Remove a callback, and return how many times it had been added."""
        waiters = list(self._state.waiters or ())
        return sum(waiter.withdraw() for waiter in waiters if waiter.callback == fn)
