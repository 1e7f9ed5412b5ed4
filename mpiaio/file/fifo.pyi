from typing import Generic, TypeVar, final

from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

class FileEvent(Operation[_T]):
    """A point that another call on the file reaches."""

@final
class Fifo(Generic[_T]):
    """A queue whose entries may leave in any order. Each method but `entries` takes O(1) time."""

    def __len__(self) -> int: ...
    def __contains__(self, entry: _T, /) -> bool: ...
    def entries(self) -> list[_T]:
        """The oldest first."""

    def join(self, entry: _T) -> None: ...
    def turn(self, entry: _T) -> Operation[None]:
        """Done when every entry that joined before this one has left."""

    def departure(self, entry: _T) -> Operation[None]:
        """Done when the entry has left."""

    def leave(self, entry: _T) -> None:
        """It may be repeated."""
