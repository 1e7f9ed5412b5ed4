from collections.abc import Callable
from types import FrameType
from typing import Any, final

from mpiaio.errors import MPIError

_Dispatch = Callable[[PublicCall, FrameType | None, tuple[Any, ...], dict[str, Any]], Any]
_OnResult = Callable[[PublicCall, Any, Any], Any]
_OnError = Callable[[MPIError, FrameType | None, tuple[Any, ...]], object]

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

    paused: bool  # by `MPI.Pcontrol(0)`. It is for each tool to heed

    @property
    def dispatch(self) -> _Dispatch | None:
        """Runs in place of any call but a property's.

        It gets the call, the caller's frame, `args` and `kwargs`.
        """

    @property
    def on_result(self) -> _OnResult | None:
        """Gets the call, its first argument and a result other than None, and returns the result.

        It is not called for a property.
        """

    @property
    def on_error(self) -> _OnError | None:
        """Gets an MPI error that leaves a call, the caller's frame, and the arguments' values."""

    def set_dispatch(self, dispatch: _Dispatch | None) -> None: ...
    def set_error_hooks(self, on_result: _OnResult | None, on_error: _OnError | None) -> None: ...
    def accessor_failed(self, error: MPIError, subject: object) -> MPIError:
        """For a compiled property, which has no `PublicCall`: run `on_error`. Returns `error`."""

    def clear(self) -> None:
        """Remove all hooks."""

hooks: CallHooks

def define_public_calls(namespace: dict[str, Any]) -> None:
    """Route a namespace's functions, and the members of its classes, through `PublicCall`s."""
