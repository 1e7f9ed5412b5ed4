"""The calls that convert MPI objects to and from their C handles."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from mpiaio._binding import HandleTable


class IntegerHandles:
    """A mixin for subclasses of `HandleBase`. It has no field, so `Request` can have it too."""

    __slots__ = ()
    _integers: ClassVar["HandleTable"]
    _finalized: ClassVar[bool] = False  # whether this process has left its job

    @abstractmethod
    def _identity(self) -> object:
        """The one object that equal handles share."""

    @classmethod
    @abstractmethod
    def _from_identity(cls, identity: Any) -> Self: ...

    @property
    def handle(self) -> int:
        """The C handle of this object in this process, in the encoding of MPICH's ABI."""
        handle = self._integers.pin(self._identity())
        self._handle = handle  # type: ignore[misc]  # the field of `HandleBase`
        return handle

    def toint(self) -> int:
        """Return `handle`."""
        return self.handle

    def py2f(self) -> int:
        """Return `handle`, which is the Fortran handle too."""
        return self.handle

    @classmethod
    def _from_integer(cls, integer: int) -> Self:
        return cls._from_identity(cls._integers.state_of(integer))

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
