"""What a completed operation tells of its message."""

import operator
from typing import Any, Self

from mpiaio import errors, pickle_formats
from mpiaio.datatypes import counts
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.predefined import BYTE
from mpiaio.requests.ticket import StatusFields, fill_status

__all__ = ["F_ERROR", "F_SOURCE", "F_STATUS_SIZE", "F_TAG", "Status", "fill_status"]

# Places in the list that `Status.py2f` gives.
F_SOURCE = 2
F_TAG = 3
F_ERROR = 4
F_STATUS_SIZE = 6

_FIELDS = ("source", "tag", "error", "count", "cancelled")


class Status(StatusFields):
    """The source, tag, size and outcome of a message.

    Args:
        status: Another status to copy.
    """

    __slots__ = ("__weakref__",)

    def __new__(cls, status: "Status | None" = None) -> Self:
        self = StatusFields.__new__(cls)
        if status is not None:
            if not isinstance(status, Status):
                raise TypeError(f"expected MPI.Status, got {type(status).__name__}")
            memoryview(self)[:] = memoryview(status)
        return self

    def __eq__(self, other: object, /) -> bool:
        if not isinstance(other, Status):
            return NotImplemented
        return memoryview(self) == memoryview(other)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in _FIELDS)
        return f"<MPI.Status {fields}>"

    def __reduce__(self) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        return type(self), (), self.__getstate__()

    def __getstate__(self) -> dict[str, int]:
        return pickle_formats.stamped({name: getattr(self, name) for name in _FIELDS})

    def __setstate__(self, state: dict[str, int]) -> None:
        for name, value in pickle_formats.status_fields(state).items():
            setattr(self, name, value)

    @property
    def source(self) -> int:
        """The sender's rank."""
        return self._source

    @source.setter
    def source(self, source: int) -> None:
        self._source = source

    @property
    def tag(self) -> int:
        """The message's tag."""
        return self._tag

    @tag.setter
    def tag(self, tag: int) -> None:
        self._tag = tag

    @property
    def error(self) -> int:
        """The operation's error code."""
        return self._error

    @error.setter
    def error(self, error: int) -> None:
        self._error = error

    @property
    def count(self) -> int:
        """The number of bytes received."""
        return self._count

    @count.setter
    def count(self, count: int) -> None:
        if operator.index(count) < 0:
            raise errors.MPIError(errors.ERR_COUNT, f"the count {count} is negative")
        self._count = count

    @property
    def cancelled(self) -> bool:
        """Whether the operation was cancelled."""
        return bool(self._cancelled)

    @cancelled.setter
    def cancelled(self, flag: bool) -> None:
        self._cancelled = bool(flag)

    def Get_source(self) -> int:
        """Return the sender's rank."""
        return self.source

    def Set_source(self, source: int) -> None:
        """Set the sender's rank."""
        self.source = source

    def Get_tag(self) -> int:
        """Return the message's tag."""
        return self.tag

    def Set_tag(self, tag: int) -> None:
        """Set the message's tag."""
        self.tag = tag

    def Get_error(self) -> int:
        """Return the operation's error code."""
        return self.error

    def Set_error(self, error: int) -> None:
        """Set the operation's error code."""
        self.error = error

    def Get_count(self, datatype: Datatype = BYTE) -> int:
        """Return how many whole items of a datatype were received, or `UNDEFINED`."""
        return counts.count_of(datatype, self._count)

    def Get_elements(self, datatype: Datatype) -> int:
        """Return how many of a datatype's basic elements were received, or `UNDEFINED`."""
        return counts.elements_of(datatype, self._count)

    def Set_elements(self, datatype: Datatype, count: int) -> None:
        """Set the size, as a number of a datatype's basic elements."""
        self.count = counts.bytes_of_elements(datatype, count)

    def Is_cancelled(self) -> bool:
        """Return whether the operation was cancelled."""
        return self.cancelled

    def Set_cancelled(self, flag: bool) -> None:
        """Set whether the operation was cancelled."""
        self.cancelled = flag

    def tomemory(self) -> memoryview:
        """Return the status's own memory, as C integers."""
        return memoryview(self).cast("i")

    def py2f(self) -> list[int]:
        """Return the status as `F_STATUS_SIZE` integers."""
        return self.tomemory().tolist()

    @classmethod
    def f2py(cls, arg: list[int]) -> Self:
        """Return the status for a list from `py2f`."""
        status = cls.__new__(cls)
        memory = status.tomemory()
        for place in range(F_STATUS_SIZE):
            memory[place] = arg[place]
        return status
