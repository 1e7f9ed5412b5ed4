from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, TypeVar

from mpiaio.engine.operation import Operation
from mpiaio.requests.request import Request
from mpiaio.requests.status import Status

_T = TypeVar("_T")

class StatusFields:
    _count: int
    _source: int
    _tag: int
    _error: int
    _cancelled: int
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Ticket:
    """What the handles of one request share."""

    operation: Operation[Any] | None  # the latest, if it ever had one
    active: bool
    generalized: bool
    starter: Callable[[], Operation[Any]] | None
    retracted: bool  # cancelled for good, having consumed nothing
    abandoned: bool  # cancelled until somebody awaits it again
    showing_cancel: bool  # cancelled for the callback that is running
    cancel_message: Any
    waiters: list[Any] | None
    cancelled: bool  # as a future, in any of the three ways
    has_outcome: bool  # as a future: done, and not cancelled
    alive: bool  # not equal to REQUEST_NULL
    pending: bool

    def begin(self, operation: Operation[Any]) -> None: ...
    def describe(self, status: Status | None) -> None: ...
    def collect(self, status: Status | None) -> bool:
        """End its MPI state, once it is not pending. False if it was not active."""

    def wait(self, status: Status | None) -> bool:
        """Wait, then `collect`."""

    def status(self) -> Status: ...
    def result(self) -> Any:
        """What awaiting gives, once it is done."""

    def failure(self) -> BaseException | None:
        """What `result` would raise. This consumes nothing."""

    def consume(self) -> None:
        """The program has been given the result or the error, so nothing can be given back."""

    def asyncio_reader(self) -> FrameType | None:
        """`asyncio_caller()`, unless the program has been given the result already."""

    def held_result(self) -> Any:
        """Like `result`, for a relay: the message is not consumed yet."""

def use_classes(request: type, status: type) -> None: ...
def fill_status(status: Status | None, operation: Operation[Any] | None) -> None: ...
def receive_blocking(
    status: Status | None, start: Callable[..., Operation[Any]], *args: object
) -> Any:
    """`block(start(*args))`, with a status. If `start` is compiled, no signal handler can run
    between the two, where its exception would leave the receive posted."""

def request_of(operation: Operation[_T]) -> Request[_T]: ...
def tickets_of(requests: Iterable[Request[Any]]) -> list[Ticket]: ...
def collect_complete(
    tickets: list[Ticket], statuses: list[Status | None] | None
) -> Exception | None:
    """End each that is complete, and give the first error."""

def poll_all(tickets: list[Ticket]) -> bool:
    """Poll for as long as a blocking call would. True if all are done, and none failed."""
