"""`async with`, on a communicator, a window or a file, and on the request that makes one."""

from typing import Any, Self, TypeVar

from mpiaio._binding import Operation, Request, request_of


class AsyncFreeing:
    """A handle that `async with` frees."""

    __slots__ = ()

    def _start_exit(self, after_exception: bool) -> Request[None] | None:
        """Begin to free it, unless it is null or was freed. Gives what is to be waited for, if any.

        After an exception the other ranks may never make their calls, so the request must then end
        without them.
        """
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            request = self._start_exit(any(exception[:1]))
        except Exception:  # such as for a window's open epoch: it must be freed all the same
            if (request := self._start_exit(True)) is not None:
                await request
            raise
        if request is not None:
            await request


H = TypeVar("H", bound=AsyncFreeing, covariant=True)


def _free_result(operation: Operation[Any]) -> None:
    if operation.error is None and not operation.cancelled:
        operation.result()._start_exit(True)


class HandleRequest(Request[H]):
    """The request of a call that makes a communicator, a window or a file.

    `async with` awaits it, gives its result, and frees that at the end of the block. If the task is
    cancelled before the block begins, the result is freed as soon as it is there.

    Args:
        request: Another handle of the same request.
    """

    __slots__ = ("_entered", "_undone_when_dropped")
    _entered: H
    _undone_when_dropped: bool  # set if the operation sees to a result that nobody has read

    def __new__(cls, request: Request[H] | None = None) -> Self:
        return super().__new__(cls, request)

    @staticmethod
    def _of(operation: Operation[H]) -> "HandleRequest[H]":
        return HandleRequest(request_of(operation))

    async def __aenter__(self) -> H:
        try:
            self._entered = await self
        except BaseException:
            self._give_up()
            del self  # the traceback must not keep the request from being dropped
            raise
        return self._entered

    async def __aexit__(self, *exception: object) -> None:
        await self._entered.__aexit__(*exception)

    def _give_up(self) -> None:
        operation = self._state.operation
        if operation is None or operation.withdraw():
            return
        # A task that is cancelled too late to cancel the request has read its result.
        if operation.consumed or not hasattr(self, "_undone_when_dropped"):
            operation.then(_free_result)
