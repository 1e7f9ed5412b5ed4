"""Buffer extents, for the overlap check of `--strict`, and checksums of send buffers."""

import bisect
import zlib
from typing import Generic, TypeVar

from mpiaio._binding import BufferDescriptor, Slice, Swapped

T = TypeVar("T")


def checksum(desc: BufferDescriptor) -> int:
    if not desc.dense:
        desc = desc.snapshot()
    return zlib.crc32(memoryview(desc)) if desc.nbytes else 0


class Extent:
    """The bytes that a buffer covers, between the addresses `low` and `high`.

    `overlaps` is exact: two columns of one array interleave, but they share no byte.
    """

    def __init__(self, desc: BufferDescriptor) -> None:
        self._skipped, self._nbytes = 0, desc.nbytes
        while isinstance(desc, Swapped | Slice) and isinstance(desc.owner, BufferDescriptor):
            self._skipped += desc.skipped if isinstance(desc, Slice) else 0
            desc = desc.owner
        self._desc = desc  # keeps the memory alive, so no other buffer gets its addresses
        if desc.dense:
            self.low = desc.address + self._skipped
            self.high = self.low + self._nbytes
        else:
            self._origin = desc.address - desc.committed.typerep.start
            self.low, self.high = (
                self._origin + at for at in desc.committed.typerep.span(desc.count)
            )

    def _runs(self) -> list[tuple[int, int]]:
        if self._desc.dense:
            return [(self.low, self.high)]
        runs = zip(*self._desc.committed.typerep.runs(self._skipped, self._nbytes), strict=True)
        return [(self._origin + at, self._origin + at + length) for at, length in runs]

    def overlaps(self, other: "Extent") -> bool:
        if self.high <= other.low or other.high <= self.low:
            return False
        runs = [(*run, side) for side, each in enumerate((self, other)) for run in each._runs()]
        reach = [0, 0]  # for each side, the highest end among its runs so far
        for start, stop, side in sorted(runs):
            if start < reach[1 - side]:
                return True
            reach[side] = max(reach[side], stop)
        return False


class ExtentIndex(Generic[T]):
    """Extents in the order of their addresses, each with whoever holds it."""

    def __init__(self) -> None:
        self._lows: list[int] = []
        self._entries: list[tuple[Extent, T]] = []
        self._widest = 0  # bounds how far below an extent one that overlaps it can begin

    def add(self, extent: Extent, holder: T) -> None:
        index = bisect.bisect(self._lows, extent.low)
        self._lows.insert(index, extent.low)
        self._entries.insert(index, (extent, holder))
        self._widest = max(self._widest, extent.high - extent.low)

    def remove(self, extent: Extent) -> None:
        index = bisect.bisect_left(self._lows, extent.low)
        while self._entries[index][0] is not extent:
            index += 1
        del self._lows[index], self._entries[index]
        if not self._entries:
            self._widest = 0

    def near(self, extent: Extent) -> list[tuple[Extent, T]]:
        """The entries that may overlap it."""
        first = bisect.bisect(self._lows, extent.low - self._widest)
        return self._entries[first : bisect.bisect_left(self._lows, extent.high)]
