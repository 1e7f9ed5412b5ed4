from collections.abc import Callable
from typing import Any, Self, final

class HandleBase:
    _handle: int

class BoundHandle(HandleBase):
    """The compiled part of `Handle`, which declares its methods."""

    @classmethod
    def _wrap(cls, state: Any) -> Self:
        """A new handle of a state. The class's `__new__` does not run."""

    @classmethod
    def _checked(cls, argument: object) -> Self:
        """An argument that must be an object of this kind."""

    def _bind(self, state: Any) -> None:
        """Refer to another state."""

    def _is_predefined(self) -> bool: ...
    def _make_null(self) -> None: ...
    def __bool__(self) -> bool: ...

@final
class HandleTable:
    """The C handles of one kind of object.

    Args:
        error_class: The kind's error class, such as `ERR_COMM`. An unknown handle raises it.
        null: The state of the kind's null handles.
        is_spent: For objects that end without a call to `forget`: tells that one has ended.
    """

    @property
    def error_class(self) -> int: ...
    def __init__(
        self, error_class: int, null: object = None, is_spent: Callable[[Any], bool] | None = None
    ) -> None: ...
    def predefine(self, state: object, name: str) -> None:
        """Give a state that has no handle yet that of the constant `MPI.<name>`, for good."""

    def pin(self, state: object) -> int:
        """Return a state's handle, which now keeps the state alive until `forget`, as in C."""

    def forget(self, state: object) -> None:
        """The object was freed, so its handle no longer leads to it."""

    def unpin_all(self) -> None:
        """From here on, a handle is valid only while a Python object has it, or is predefined."""

    def state_of(self, handle: int) -> Any:
        """Return the state with a handle, which may be given with or without its sign."""

def skipped_once_finalized(method: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wrap a method that frees its object, so that it only makes the handle null after `Finalize`.

    That has released every object. Destructors make such calls while the interpreter sets the
    globals of modules to None, so the wrapper uses none.
    """
