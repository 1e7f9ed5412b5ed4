"""Integers that stand for MPI objects. An object gets one only when somebody asks."""

import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

from mpiaio import errors

_FIRST_SWEEP = 256


class IntegerTable:
    """The integers of one kind of object. An entry keeps its object alive, as in C.

    Args:
        error_class: What an unknown integer raises.
        is_spent: For objects that end without a call to `forget`: tells that an entry can go.
    """

    def __init__(self, error_class: int, is_spent: Callable[[Any], bool] | None = None) -> None:
        self.error_class = error_class
        self._is_spent = is_spent
        self._sweep_at = _FIRST_SWEEP
        self._unused = itertools.count()
        self._integers: dict[int, int] = {}  # by id(identity)
        self._identities: dict[int, object] = {}

    def integer_of(self, identity: object) -> int:
        integer = self._integers.get(id(identity))
        if integer is None:
            self._sweep()
            # Of two threads that get here at once, the first to store its integer wins.
            integer = self._integers.setdefault(id(identity), next(self._unused))
            self._identities[integer] = identity
        return integer

    def identity_of(self, integer: int) -> Any:
        try:
            return self._identities[operator.index(integer)]
        except KeyError:
            raise errors.MPIError(self.error_class, f"no object has handle {integer}") from None

    def forget(self, identity: object) -> None:
        integer = self._integers.pop(id(identity), None)
        if integer is not None:
            del self._identities[integer]

    def _sweep(self) -> None:
        if self._is_spent is not None and len(self._identities) >= self._sweep_at:
            for identity in filter(self._is_spent, list(self._identities.values())):
                self.forget(identity)
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(self._identities))


class IntegerHandles:
    """The calls that convert to and from integers, for a class of any layout."""

    __slots__ = ()
    _integers: ClassVar[IntegerTable]

    @abstractmethod
    def _identity(self) -> object:
        """The one object that equal handles share."""

    @classmethod
    @abstractmethod
    def _from_identity(cls, identity: Any) -> Self: ...

    @property
    def handle(self) -> int:
        """An integer that stands for this object in this process. No C library knows it."""
        return self._integers.integer_of(self._identity())

    def toint(self) -> int:
        """Return `handle`."""
        return self.handle

    def py2f(self) -> int:
        """Return `handle`, which is the Fortran handle too."""
        return self.handle

    @classmethod
    def _from_integer(cls, integer: int) -> Self:
        return cls._from_identity(cls._integers.identity_of(integer))

    @classmethod
    def fromhandle(cls, handle: int) -> Self:
        """Return the object with this `handle`."""
        return cls._from_integer(handle)

    @classmethod
    def fromint(cls, arg: int, /) -> Self:
        """Return the object for an integer from `toint`."""
        return cls._from_integer(arg)

    @classmethod
    def f2py(cls, arg: int) -> Self:
        """Return the object for an integer from `py2f`."""
        return cls._from_integer(arg)
