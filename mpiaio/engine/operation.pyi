from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

class Operation(Generic[_T]):
    """Something that completes once. `Operation()` is pending until `finish` or `fail`.

    Only coroutine operations (see `start`) await an operation; programs get it wrapped in a
    Request.
    """

    done: bool
    error: BaseException | None
    # What its Status shows.
    source: int
    tag: int
    nbytes: int
    cancelled: bool
    consumed: bool  # its result was read
    gives_status: bool  # awaiting its request gives the Status, not the value
    # Turns the value into the result, once, in the thread of the first reader.
    decode: Callable[[Any], _T] | None
    sleepers: int  # threads that sleep in a wait for it

    def finish(self, value: Any = None) -> None:
        """Complete it, from any thread. Does nothing if it is done."""

    def fail(self, error: BaseException) -> None: ...
    def then(self, callback: Callable[[Operation[_T]], object]) -> None:
        """Take a step of the library's own once it is done: now, if it is.

        The step does not wait for the program to return to MPI, and never runs in the main thread.
        """

    def notify(self, callback: Callable[[Operation[_T]], object]) -> None:
        """Tell an observer once it is done, in whichever thread finds that out.

        A signal handler may interrupt the callback, so no operation may depend on it.
        """

    def result(self) -> _T: ...
    def cancel(self) -> None:
        """MPI_Cancel: if that is still possible, finish with `cancelled` set."""

    def withdraw(self) -> bool:
        """Undo it, done or not, for a waiter who left without reading the result.

        True means that it consumed nothing and is now cancelled; False, that it runs on.
        """

    def __await__(self) -> Generator[Any, None, _T]: ...

def finished(value: _T) -> Operation[_T]: ...
