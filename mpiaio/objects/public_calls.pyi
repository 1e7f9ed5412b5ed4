from collections.abc import Callable
from types import FrameType
from typing import Any, final

from mpiaio.errors import MPIError

@final
class PublicCall:
    """A public function, method or property accessor, which calls `function` through `hooks`."""

    def __new__(
        cls, function: Callable[..., Any], owner: str, name: str, is_accessor: bool = False
    ) -> PublicCall: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, cls: type | None = None, /) -> Any: ...
    @property
    def function(self) -> Callable[..., Any]:
        """The implementation. A method's takes `self` or `cls` first."""

    @property
    def owner(self) -> str:
        """The public class, such as "Comm", or "" for a function."""

    @property
    def name(self) -> str: ...
    @property
    def is_accessor(self) -> bool: ...

@final
class CallHooks:
    """The table through which error handlers and tools act. An unused field is None."""

    # Runs in place of the function, with the call, the caller's frame, `args` and `kwargs`.
    # Property accessors do not pass it.
    dispatch: Callable[[PublicCall, FrameType | None, tuple[Any, ...], dict[str, Any]], Any] | None
    # Gets the call, its first argument and a result other than None, and returns the result.
    on_result: Callable[[PublicCall, Any, Any], Any] | None
    # Gets an MPI error that leaves a call, the caller's frame, and the values of the arguments.
    on_error: Callable[[MPIError, FrameType | None, tuple[Any, ...]], object] | None
    # Set by `MPI.Pcontrol(0)`. It is for each tool to heed.
    paused: bool

    def clear(self) -> None:
        """Remove all hooks."""

hooks: CallHooks

def define_public_calls(namespace: dict[str, Any]) -> None:
    """Make a `PublicCall` of each function in a namespace, and of each member of its classes."""
