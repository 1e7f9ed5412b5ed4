"""The side of a request that asyncio sees."""

import contextvars
from collections.abc import Callable, Generator
from functools import cache
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from mpiaio.engine import progress
from mpiaio.requests.callers import asyncio_caller
from mpiaio.requests.status import Status
from mpiaio.requests.ticket import Ticket

if TYPE_CHECKING:
    import asyncio

    _Base = asyncio.Future  # in its stub, `asyncio.wait` takes nothing else
else:
    _Base = Generic

T_co = TypeVar("T_co", covariant=True)


@cache
def _waiter() -> ModuleType:
    from mpiaio.requests import waiter  # a program that never awaits is spared asyncio

    return waiter


@cache
def _relays() -> ModuleType:
    from mpiaio.requests import relays  # which imports asyncio too

    return relays


class FutureProtocol(_Base[T_co]):  # type: ignore[type-var]
    """A future that belongs to no loop: each callback goes to the loop that added it."""

    __slots__ = ()
    _state: Ticket  # type: ignore[assignment]

    if TYPE_CHECKING:  # `Request` has it from `Awaitable`

        def __await__(self) -> Generator[Any, None, T_co]: ...

    @property
    def _cancel_message(self) -> Any:
        if (caller := asyncio_caller()) is not None:
            _relays().note_cancelled_child(caller)
        return self._state.cancel_message

    def _awaited_by_asyncio(self, caller: FrameType) -> Generator[Any, None, T_co] | None:
        """What `__await__` must give in place of its own iterator, if anything."""
        steps: Generator[Any, None, T_co] | None = _relays().await_for_task(self, caller)
        return steps

    def _make_cancelled_error(self) -> "asyncio.CancelledError":
        import asyncio

        message = self._state.cancel_message
        return asyncio.CancelledError(*(() if message is None else (message,)))

    def _check_done(self) -> None:
        ticket = self._state
        if ticket.cancelled:
            if not ticket.pending and ticket.retracted:
                ticket.collect(None)
            raise self._make_cancelled_error()
        if not self.done():
            import asyncio

            raise asyncio.InvalidStateError("the request is still pending")

    @property
    def status(self) -> Status | None:
        """The status once it is complete, and None before. It tells who sent an object."""
        operation = self._state.operation
        if operation is None or not operation.done:
            return None
        operation.release_buffer()
        return self._state.status()

    def get_loop(self) -> "asyncio.AbstractEventLoop":
        """Return the caller's event loop."""
        # asyncio asks this first of a future that it is given, so a new wait begins here.
        self._state.abandoned = self._state.showing_cancel = False
        loop: asyncio.AbstractEventLoop = _waiter().loop_of(self._state)
        return loop

    def done(self) -> bool:
        """Return whether the request is complete or cancelled, as a future."""
        operation = self._state.operation
        if operation is None or self._state.cancelled:
            return True
        if not operation.done:
            progress.poll()
            if not operation.done:
                return False
        operation.release_buffer()
        caller = asyncio_caller()
        return caller is None or not _relays().needs_callback(self, caller)

    def cancelled(self) -> bool:
        """Return whether `cancel` ended the awaiting."""
        return self._state.cancelled

    def result(self) -> T_co:
        """Return what awaiting gives, and end the request as `Wait` does.

        Raises:
            asyncio.InvalidStateError: If it is still pending.
            asyncio.CancelledError: If it was cancelled.
        """
        ticket = self._state
        if not ticket.has_outcome:
            self._check_done()
        is_held = (caller := ticket.asyncio_reader()) is not None and _relays().hold(self, caller)
        value: T_co = ticket.held_result() if is_held else ticket.result()
        return value

    def exception(self) -> BaseException | None:
        """Return the error that `result` would raise, or None."""
        ticket = self._state
        if not ticket.has_outcome:
            self._check_done()
        if (error := ticket.failure()) is None:
            return None
        if (caller := ticket.asyncio_reader()) is None or not _relays().hold(self, caller):
            ticket.consume()
        return error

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
        if self._state.operation is not None:
            self._state.operation.release_buffer()
        context = contextvars.copy_context() if context is None else context
        _relays().add_callback(self, fn, context)

    def remove_done_callback(self, fn: Callable[[Self], object], /) -> int:
        """Remove a callback, and return how many times it had been added."""
        _waiter().forget_named_loop(self._state)
        waiters = list(self._state.waiters or ())
        return sum(waiter.withdraw() for waiter in waiters if waiter.callback == fn)
