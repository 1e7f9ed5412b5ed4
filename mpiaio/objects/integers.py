"""The calls that convert MPI objects to and from their C handles."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from mpiaio.objects.handle_table import HandleBase, HandleTable


class IntegerHandles(HandleBase):
    """It adds no field, so a compiled subclass of `HandleBase` can have it as a second base."""

    __slots__ = ()
    _integers: ClassVar[HandleTable]

    @abstractmethod
    def _identity(self) -> object:
        """The one object that equal handles share."""

    @classmethod
    @abstractmethod
    def _from_identity(cls, identity: Any) -> Self: ...

    @property
    def handle(self) -> int:
        """The C handle of this object in this process, in the encoding of MPICH's ABI."""
        self._handle = self._integers.pin(self._identity())
        return self._handle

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
