"""`Status`: what a completed operation tells of its message."""

from mpiaio._binding import BaseStatus
from mpiaio.datatypes import counts
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.predefined import BYTE


class Status(BaseStatus):
    """The source, tag, size and outcome of a message.

    Args:
        status: Another status to copy.
    """

    __slots__ = ("__weakref__",)

    def Get_count(self, datatype: Datatype = BYTE) -> int:
        """Return how many whole items of a datatype were received, or `UNDEFINED`."""
        return counts.count_of(datatype, self.count)

    def Get_elements(self, datatype: Datatype) -> int:
        """Return how many of a datatype's basic elements were received, or `UNDEFINED`."""
        return counts.elements_of(datatype, self.count)

    def Set_elements(self, datatype: Datatype, count: int) -> None:
        """Set the size, as a number of a datatype's basic elements."""
        self.count = counts.bytes_of_elements(datatype, count)
