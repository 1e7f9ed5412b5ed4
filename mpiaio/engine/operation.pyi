from collections.abc import Callable, Coroutine, Generator
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

class Operation(Generic[_T]):
    """Something that completes once. `Operation()` is pending until `finish` or `fail`.

    Only composites (see `start`) await an operation; programs get it wrapped in a Request.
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

    @property
    def listeners(self) -> list[Any]:
        """The callbacks that have yet to run. That of a blocked thread tells if it is `asleep`."""

    def finish(self, value: Any = None) -> None:
        """Complete it, from any thread. Does nothing if it is done."""

    def fail(self, error: BaseException) -> None: ...
    def then(self, callback: Callable[[Operation[_T]], object]) -> None:
        """Call back once it is done (now, if it is), in whichever thread drives the engine."""

    def notify(self, callback: Callable[[Operation[_T]], object]) -> None:
        """Like `then`, for a waiter who sees to it that the engine is driven."""

    def forget(self, callback: Callable[[Operation[_T]], object]) -> None: ...
    def result(self) -> _T: ...
    def cancel(self) -> None:
        """MPI_Cancel: if that is still possible, finish with `cancelled` set."""

    def release_buffer(self) -> None:
        """The program knows that it is complete, or may learn so unseen, and can use its buffer."""

    def retract(self) -> bool:
        """Undo it, done or not, for a waiter who left without reading the result.

        True means that it consumed nothing and is now cancelled; False, that it runs on.
        """

    def __await__(self) -> Generator[Any, None, _T]: ...

def finished(value: _T) -> Operation[_T]: ...
def later() -> Operation[None]:
    """Done when the engine is next driven: it takes work out of the call that starts it."""

def landed() -> list[Operation[Any]]:
    """Those that are complete inside the engine, and have yet to be settled."""

def is_settling() -> bool:
    """Whether this thread is in an operation's callback."""

def reset() -> None: ...
def start(
    steps: Coroutine[Any, Any, _T], retract: Callable[[], bool] | None = None
) -> Operation[_T]:
    """Run a composite: a coroutine that awaits only operations and other such coroutines.

    It runs here up to its first wait, then in whichever thread drives the engine, so it must
    never block. When `retract()` returns True, the composite is closed where it waits.
    """

def start_shielded(steps: Coroutine[Any, Any, _T]) -> Operation[_T]:
    """Like `start`, for work on a peer's behalf: a Ctrl-C waits for the end of each step."""
