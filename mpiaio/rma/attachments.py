"""The memory that a rank lets others access."""

import threading
from bisect import bisect_right
from typing import NamedTuple

from mpiaio import errors
from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.layout import Layout
from mpiaio.datatypes.memory import buffer
from mpiaio.datatypes.region import Item, Region, region_at


class _Attachment(NamedTuple):
    start: int
    end: int
    memory: buffer
    elements: Elements


class Attachments:
    """Buffers that do not overlap, in the order of their addresses. Empty ones are left out."""

    def __init__(self) -> None:
        self._sorted: list[_Attachment] = []
        self._lock = threading.RLock()

    def _count_up_to(self, address: int) -> int:
        return bisect_right(self._sorted, address, key=lambda attachment: attachment.start)

    def attach(self, memory: buffer, elements: Elements) -> None:
        start, end = memory.address, memory.address + memory.nbytes
        if start == end:
            return
        with self._lock:
            position = self._count_up_to(end - 1)
            if position and self._sorted[position - 1].end > start:
                detail = f"the {memory.nbytes} bytes at {start:#x} overlap memory that is attached"
                raise errors.MPIError(errors.ERR_RMA_ATTACH, detail)
            self._sorted.insert(position, _Attachment(start, end, memory, elements))

    def detach(self, memory: buffer) -> None:
        with self._lock:
            position = self._count_up_to(memory.address)
            if position and self._sorted[position - 1].start == memory.address:
                del self._sorted[position - 1]
            elif memory.nbytes:
                detail = f"no memory is attached at {memory.address:#x}"
                raise errors.MPIError(errors.ERR_BASE, detail)

    def clear(self) -> None:
        with self._lock:
            self._sorted.clear()

    def region(self, address: int, count: int, item: Item) -> tuple[Region, set[Elements]] | None:
        """The items, which keep their buffers alive, and what those hold.

        None if any of their bytes is not attached.
        """
        low, high = item.layout.span(count)
        with self._lock:
            owners = self._covering(address + low, address + high)
            if owners is None:
                owners = self._covering_runs(address, count, item.layout)
        if owners is None:
            return None
        return region_at(address, count, item, owners), {owner.elements for owner in owners}

    def _covering(self, start: int, end: int) -> list[_Attachment] | None:
        owners = []
        while start < end:
            position = self._count_up_to(start)
            if not position or self._sorted[position - 1].end <= start:
                return None
            owners.append(self._sorted[position - 1])
            start = owners[-1].end
        return owners

    def _covering_runs(self, address: int, count: int, layout: Layout) -> list[_Attachment] | None:
        """A type's gaps need not be attached."""
        owners: dict[int, _Attachment] = {}
        total, step = count * layout.size, 1 << 16  # in steps, so that a wild count fails early
        for offset in range(0, total, step):
            for start, length in zip(*layout.runs(offset, min(step, total - offset)), strict=True):
                found = self._covering(address + start, address + start + length)
                if found is None:
                    return None
                owners.update((owner.start, owner) for owner in found)
        return list(owners.values())
