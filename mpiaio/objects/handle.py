"""Public objects are handles: several can share one state, and a freed one becomes null."""

import copyreg
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from mpiaio import errors
from mpiaio._binding import BoundHandle, HandleTable, skipped_once_finalized
from mpiaio.objects.integers import IntegerHandles

S = TypeVar("S")

# The constants of the MPI namespace and their names, by the id of their state.
_constants: dict[int, tuple["Handle[Any]", str]] = {}

_FREEING_CALLS = ("Free", "free", "Close", "Disconnect", "Finalize")


def predefined_handles() -> list["Handle[Any]"]:
    return [handle for handle, _ in _constants.values()]


def release_pinned() -> None:
    """Drop the objects that only their C handles keep alive."""
    for table in {handle._integers for handle in predefined_handles()}:
        table.unpin_all()


def _harmless_once_finalized(method: Callable[[Any], None]) -> Callable[[Any], None]:
    return functools.wraps(method)(skipped_once_finalized(method))


def _wrap_through_new(cls: type["Handle[S]"], state: S) -> "Handle[S]":
    """`_wrap` for a program's subclass whose `__new__` may set up fields of its own."""
    handle = cls.__new__(cls)
    handle._bind(state)
    return handle


class Handle(BoundHandle, IntegerHandles, Generic[S]):
    """A reference to shared state. Handles are equal when they share it.

    A kind of object is declared as `class Info(Handle[State], null=State(), error=ERR_INFO)`.
    """

    __slots__ = ()
    _state: S
    _null: ClassVar[Any]
    _kind: ClassVar[type["Handle[Any]"]]

    if TYPE_CHECKING:  # `BoundHandle` has these, but cannot be generic

        @classmethod
        def _state_of(cls, argument: object) -> S:
            """The state of an argument that must be a live object of this kind."""

        def _live(self) -> S:
            """The state, or the kind's error if the handle is null."""

        def _freeable(self) -> S:
            """The state, or the kind's error if the handle is null or predefined."""

        def _release(self) -> S:
            """Make this handle null, and return the state that it had."""

    def __init_subclass__(cls, null: object = None, error: int = 0, **options: Any) -> None:
        super().__init_subclass__(**options)
        if null is not None:
            cls._kind, cls._null, cls._integers = cls, null, HandleTable(error, null)
        if cls.__module__.startswith("mpiaio."):  # a program's own subclass has more to do
            for name in vars(cls).keys() & _FREEING_CALLS:
                setattr(cls, name, _harmless_once_finalized(vars(cls)[name]))
        elif not (cls.__new__.__module__ or "").startswith("mpiaio."):
            cls._wrap = classmethod(_wrap_through_new)  # type: ignore[assignment, method-assign]

    def __new__(cls, original: "Handle[S] | None" = None) -> Self:
        return super()._wrap(cls._null if original is None else cls._checked(original)._state)

    @classmethod
    def _predefine(cls, state: S, name: str) -> Self:
        """Make the constant `MPI.<name>`. Its C handle is the same in every process."""
        cls._integers.predefine(state, name)
        self = cls._wrap(state)
        _constants[id(state)] = (self, name)
        return self

    def _error(self, detail: str) -> errors.MPIError:
        return errors.MPIError(self._integers.error_class, detail)

    def _null_error(self) -> errors.MPIError:
        return self._error(f"the {type(self).__name__} is null or was freed")

    def _predefined_error(self, state: S) -> errors.MPIError:
        return self._error(f"{_constants[id(state)][1]} is predefined and cannot be freed")

    def _is_constant(self) -> bool:
        """Whether this is the very object in the MPI namespace, which must never become null."""
        return self._is_predefined() and _constants[id(self._state)][0] is self

    def _dispose(self) -> None:
        """What `free` does with an object that the program made."""
        self.Free()  # type: ignore[attr-defined]

    def _identity(self) -> object:
        return self._state

    @classmethod
    def _from_identity(cls, identity: Any) -> Self:
        return cls._wrap(identity)

    @_harmless_once_finalized
    def free(self) -> None:
        """Free the object. Null and predefined objects are no error."""
        if not self._is_predefined():
            self._dispose()
        elif not self._is_constant():
            self._make_null()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __eq__(self, other: object, /) -> bool:
        if not isinstance(other, self._kind):
            return NotImplemented
        return self._state is other._state

    def __repr__(self) -> str:
        if self._is_predefined():
            return f"MPI.{_constants[id(self._state)][1]}"
        return f"<MPI.{type(self).__name__} at {id(self._state):#x}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if not self._is_predefined():
            return self._reduce_created()
        constant, name = _constants[id(self._state)]
        if constant is self:
            return name
        return copyreg.__newobj__, (type(self), constant)  # type: ignore[attr-defined]

    def _reduce_created(self) -> tuple[Any, ...]:
        """How to pickle an object that the program made."""
        raise ValueError(f"cannot pickle a {type(self).__name__}: it belongs to this process")
