"""Public objects are handles: several can share one state, and a freed one becomes null."""

import copyreg
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar

from mpiaio import errors
from mpiaio._binding import HandleBase, HandleLease, HandleTable
from mpiaio.objects.integers import IntegerHandles

S = TypeVar("S")

# The constants of the MPI namespace and their names, by the id of their state.
_constants: dict[int, tuple[object, str]] = {}

_FREEING_CALLS = ("Free", "free", "Close", "Disconnect", "Finalize")


def _harmless_once_finalized(method: Callable[[Any], None]) -> Callable[[Any], None]:
    """Finalizing has released every object, so all that is left is to make the handle null.

    Destructors make these calls while the interpreter sets the globals of modules to None, which
    is why the wrapper uses none.
    """
    constants = _constants

    @functools.wraps(method)
    def call(self: Any) -> None:
        if not self._finalized:
            method(self)
        elif id(self._state) not in constants:
            self._make_null()

    return call


class Handle(HandleBase, IntegerHandles, Generic[S]):
    """A reference to shared state. Handles are equal when they share it.

    A kind of object is declared as `class Info(Handle[State], null=State(), error=ERR_INFO)`.
    """

    __slots__ = ("__weakref__", "_lease", "_state")
    _state: S  # `HandleTable.bind` sets it, together with the C handle
    _lease: HandleLease
    _null: ClassVar[Any]
    _kind: ClassVar[type["Handle[Any]"]]

    def __init_subclass__(cls, null: object = None, error: int = 0, **options: Any) -> None:
        super().__init_subclass__(**options)
        if null is not None:
            cls._kind, cls._null, cls._integers = cls, null, HandleTable(error)
        if cls.__module__.startswith("mpiaio."):  # a program's own subclass has more to do
            for name in vars(cls).keys() & _FREEING_CALLS:
                setattr(cls, name, _harmless_once_finalized(vars(cls)[name]))

    def __new__(cls, original: "Handle[S] | None" = None) -> Self:
        self = HandleBase.__new__(cls)
        cls._integers.bind(self, cls._null if original is None else cls._checked(original)._state)
        return self

    @classmethod
    def _wrap(cls, state: S) -> Self:
        self = cls.__new__(cls)
        cls._integers.bind(self, state)
        return self

    @classmethod
    def _predefine(cls, state: S, name: str) -> Self:
        """Make the constant `MPI.<name>`. Its C handle is the same in every process."""
        cls._integers.predefine(state, name)
        self = cls._wrap(state)
        _constants[id(state)] = (self, name)
        return self

    @classmethod
    def _checked(cls, argument: object) -> "Handle[S]":
        if not isinstance(argument, cls._kind):
            raise TypeError(f"expected MPI.{cls.__name__}, got {type(argument).__name__}")
        return argument

    @classmethod
    def _state_of(cls, argument: object) -> S:
        """The state of an argument that must be a live object of this kind."""
        return cls._checked(argument)._live()

    def _live(self) -> S:
        """The state, or the kind's error if the handle is null."""
        if self._state is self._null:
            raise self._error(f"the {type(self).__name__} is null or was freed")
        return self._state

    def _error(self, detail: str) -> errors.MPIError:
        return errors.MPIError(self._integers.error_class, detail)

    def _is_predefined(self) -> bool:
        return id(self._state) in _constants

    def _is_constant(self) -> bool:
        """Whether this is the very object in the MPI namespace, which must never become null."""
        return self._is_predefined() and _constants[id(self._state)][0] is self

    def _freeable(self) -> S:
        """The state, or the kind's error if the handle is null or predefined."""
        state = self._live()
        if self._is_predefined():
            raise self._error(f"{_constants[id(state)][1]} is predefined and cannot be freed")
        return state

    def _make_null(self) -> None:
        self._integers.bind(self, self._null)

    def _release(self) -> S:
        """Make this handle null, and return the state that it had."""
        state = self._freeable()
        self._integers.forget(state)
        self._make_null()
        return state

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

    def __bool__(self) -> bool:
        return self._state is not self._null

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
