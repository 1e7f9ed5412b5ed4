"""`Grequest`: a request for work that the program does itself."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from mpiaio import errors
from mpiaio._binding import Operation, Request, RequestState, T_co
from mpiaio.requests.status import Status

if TYPE_CHECKING:
    import asyncio
    import concurrent.futures

T = TypeVar("T")
Callback = Callable[..., object]


class UserOperation(Operation[Any]):
    """Completed by the program, and described by its callbacks."""

    def __init__(
        self, query: Callback | None, free: Callback | None, cancel: Callback | None
    ) -> None:
        self._query, self._free, self._cancel = query, free, cancel
        self.loop: asyncio.AbstractEventLoop | None = None  # must run for it to complete

    def describe(self, status: Status | None) -> None:
        _call(self._query, Status() if status is None else status)

    def release(self) -> None:
        """The request has ended. The callback is due when the work is complete, too."""
        free, self._free = self._free, None
        self.notify(lambda _: _call(free))

    def cancel(self) -> None:
        _call(self._cancel, self.done)

    def withdraw(self) -> bool:
        self.cancel()
        return self.cancelled

    def check_waitable(self) -> None:
        if self.loop and not self.done and sys.modules["asyncio"]._get_running_loop() is self.loop:
            raise RuntimeError(
                "this wait would hold up the loop that must complete the wrapped future: "
                "await the request, or wait in another thread"
            )


def _call(callback: Callback | None, *args: object) -> None:
    if callback is None:
        return
    try:
        callback(*args)
    except errors.CallbackFailed:
        raise
    except Exception as error:
        import traceback

        traceback.print_exception(error)
        if isinstance(error, errors.MPIError):
            raise
        detail = f"a generalized request's callback raised {error!r}"
        raise errors.MPIError(errors.ERR_OTHER, detail) from error


class Grequest(Request[T_co]):
    """A generalized request: the program completes it, from any thread.

    Args:
        request: Another handle of the same request.
    """

    __slots__ = ()

    def __new__(cls, request: Request[T_co] | None = None) -> Self:
        self = super().__new__(cls, request)
        if self and not self._state.generalized:
            raise TypeError("the request is not a generalized one")
        return self

    @classmethod
    def _of(cls, operation: UserOperation) -> "Grequest[Any]":
        state = RequestState()
        state.generalized = True
        state.begin(operation)
        return cls._wrap(state)

    @classmethod
    def Start(
        cls,
        query_fn: Callable[..., None] | None = None,
        free_fn: Callable[..., None] | None = None,
        cancel_fn: Callable[..., None] | None = None,
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> "Grequest[Any]":
        """Begin a request that `Complete` will complete.

        Args:
            query_fn: Called with a `Status` to fill in, when the complete request is examined.
            free_fn: Called once, when the request has been both completed and ended or freed.
            cancel_fn: Called with whether it is complete, when the request is cancelled.
            args: Further arguments for each of the three.
            kwargs: Keyword arguments for each of the three.
        """
        extra, keywords = tuple(args or ()), dict(kwargs or {})

        def bound(callback: Callback | None) -> Callback | None:
            return callback and (lambda *first: callback(*first, *extra, **keywords))

        return cls._of(UserOperation(bound(query_fn), bound(free_fn), bound(cancel_fn)))

    @classmethod
    def wrap(cls, future: "asyncio.Future[T] | concurrent.futures.Future[T]") -> "Grequest[T]":
        """Make a request that completes with a future, to wait for beside other requests.

        Its result or exception is the future's, and cancelling it cancels the future.
        """
        if not hasattr(future, "add_done_callback"):
            raise TypeError(f"expected a future, got {type(future).__name__}")
        loop = future.get_loop() if hasattr(future, "get_loop") else None

        def on_its_thread(action: Callable[[], object]) -> None:
            if loop is None or sys.modules["asyncio"]._get_running_loop() is loop:
                action()
            else:
                loop.call_soon_threadsafe(action)

        def complete(_: object) -> None:
            if future.cancelled():
                operation.cancelled = request._state.withdrawn = True
                operation.finish()
            elif (error := future.exception()) is not None:
                operation.fail(error)
            else:
                operation.finish(future.result())

        operation = UserOperation(None, None, lambda done: on_its_thread(future.cancel))
        operation.loop = loop
        request = cls._of(operation)
        if future.done():
            complete(future)
        else:
            on_its_thread(partial(future.add_done_callback, complete))
        return request

    def Complete(self) -> None:
        """Say that the work is done.

        Raises:
            Exception: `ERR_REQUEST` if the request is null or is complete already.
        """
        self._finish(None)

    def complete(self, obj: Any = None) -> None:
        """Like `Complete`, with an object for `wait` or `await` to give."""
        self._finish(obj)

    def _finish(self, value: object) -> None:
        operation = self._state.operation
        if operation is None or operation.done:
            raise errors.MPIError(errors.ERR_REQUEST, "the request is null, or is complete already")
        operation.finish(value)
        self._state.schedule_callbacks()
