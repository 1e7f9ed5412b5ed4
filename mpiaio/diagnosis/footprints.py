"""Which bytes of memory buffers cover, exactly: two columns of one array do not overlap."""

import bisect
import zlib
from typing import Generic, TypeVar

from mpiaio.datatypes.region import Region, Swapped, Window

T = TypeVar("T")


def checksum(region: Region) -> int:
    if not region.dense:
        region = region.snapshot()
    return zlib.crc32(memoryview(region)) if region.nbytes else 0


class Footprint:
    def __init__(self, region: Region) -> None:
        self._skipped, self._nbytes = 0, region.nbytes
        while isinstance(region, Swapped | Window) and isinstance(region.owner, Region):
            self._skipped += region.skipped if isinstance(region, Window) else 0
            region = region.owner
        self._region = region  # which keeps the memory, and so its addresses
        if region.dense:
            self.low = region.address + self._skipped
            self.high = self.low + self._nbytes
        else:
            self._origin = region.address - region.item.layout.start
            self.low, self.high = (
                self._origin + at for at in region.item.layout.span(region.count)
            )

    def _runs(self) -> list[tuple[int, int]]:
        if self._region.dense:
            return [(self.low, self.high)]
        runs = zip(*self._region.item.layout.runs(self._skipped, self._nbytes), strict=True)
        return [(self._origin + at, self._origin + at + length) for at, length in runs]

    def overlaps(self, other: "Footprint") -> bool:
        if self.high <= other.low or other.high <= self.low:
            return False
        runs = [(*run, side) for side, each in enumerate((self, other)) for run in each._runs()]
        reach = [0, 0]
        for start, stop, side in sorted(runs):
            if start < reach[1 - side]:
                return True
            reach[side] = max(reach[side], stop)
        return False


class Footprints(Generic[T]):
    """Footprints in the order of their addresses, each with whoever holds it."""

    def __init__(self) -> None:
        self._lows: list[int] = []
        self._entries: list[tuple[Footprint, T]] = []
        self._widest = 0

    def add(self, footprint: Footprint, holder: T) -> None:
        index = bisect.bisect(self._lows, footprint.low)
        self._lows.insert(index, footprint.low)
        self._entries.insert(index, (footprint, holder))
        self._widest = max(self._widest, footprint.high - footprint.low)

    def remove(self, footprint: Footprint) -> None:
        index = bisect.bisect_left(self._lows, footprint.low)
        while self._entries[index][0] is not footprint:
            index += 1
        del self._lows[index], self._entries[index]
        if not self._entries:
            self._widest = 0

    def near(self, footprint: Footprint) -> list[tuple[Footprint, T]]:
        """The entries that may overlap it."""
        first = bisect.bisect(self._lows, footprint.low - self._widest)
        return self._entries[first : bisect.bisect_left(self._lows, footprint.high)]
