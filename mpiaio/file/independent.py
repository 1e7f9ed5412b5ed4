"""One rank's own reads and writes. They block, so they are for the workers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from mpiaio.datatypes.layout import Layout
from mpiaio.datatypes.region import Block, Item, Region, region_at
from mpiaio.file.descriptor import Descriptor
from mpiaio.file.order import Footprint
from mpiaio.file.streams import Payload, Sink, Source, copy_in_batches
from mpiaio.file.views import View

PIECE = 1 << 20  # bounds the memory for packed bytes and for the list of their runs
SIEVE = 4 << 20
WIDEST_SIEVED_STRIDE = 8 << 10  # reading this much costs about as much as one more system call
SURELY_SIEVED = 64  # bytes read for each one wanted, up to which the runs are not even counted


def laid_over(window: Region, start: int, layout: Layout, offset: int, nbytes: int) -> Region:
    """Some of a layout's packed bytes, in memory that holds its displacements from `start` on."""
    items = -(-(offset + nbytes) // layout.size)
    whole = region_at(window.address - start, items, Item(layout, 0, None), window)
    return whole.part(offset, nbytes)


def transfer(
    descriptor: Descriptor, payload: Payload, offset: int, overtakers: list[Footprint]
) -> int:
    """Write or read a payload at an offset of its view. Returns the bytes of the buffer used."""
    if overtakers and (
        edges := _edges_within(overtakers, *payload.view.span(offset, payload.nbytes))
    ):
        return _write_around(descriptor, payload, offset, edges)
    return (_write if payload.writing else _read)(descriptor, payload, offset)


def _piece_size(payload: Payload) -> int:
    return payload.nbytes if payload.is_direct and payload.view.is_contiguous else PIECE


def _write(descriptor: Descriptor, payload: Payload, offset: int) -> int:
    # Run by run: writing a sieve back would overwrite what others put in the gaps meanwhile.
    view, source, end = payload.view, Source(payload), offset + payload.nbytes
    while offset < end:
        data = memoryview(source.take(min(_piece_size(payload), end - offset)))
        offset += descriptor.transfer(view.disp, *view.layout.runs(offset, len(data)), data, True)
    return payload.region.nbytes


def _runs(view: View, offset: int, nbytes: int) -> Iterator[tuple[int, int]]:
    """The positions between which each run of some bytes lies."""
    for start, length in zip(*view.layout.runs(offset, nbytes), strict=True):
        yield view.disp + start, view.disp + start + length


def _edges_within(writes: list[Footprint], low: int, high: int) -> list[int]:
    """Where the bytes of some writes begin and end, by turns, if any lie between two positions."""
    runs: list[tuple[int, int]] = []
    for write in list(writes):
        write_low, write_high = write.span()
        if write_low < high and low < write_high:
            runs += _runs(write.view, write.place.result() * write.view.etype_size, write.nbytes)
    edges: list[int] = []
    for start, end in sorted(runs):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += start, end
    return edges


def _write_around(descriptor: Descriptor, payload: Payload, offset: int, edges: list[int]) -> int:
    """Like `_write`, except for the bytes that `_edges_within` has found."""
    source, end = Source(payload), offset + payload.nbytes
    for first in range(offset, end, PIECE):
        data = memoryview(source.take(min(PIECE, end - first)))
        for low, high in _runs(payload.view, first, len(data)):
            passed = bisect_right(edges, low)  # odd if the run begins in bytes that must be left
            stretches = list(pairwise([low, *edges[passed : bisect_left(edges, high)], high]))
            for start, stop in stretches[passed % 2 :: 2]:
                descriptor.write(data[start - low : stop - low], start)
            data = data[high - low :]
    return payload.region.nbytes


def _read(descriptor: Descriptor, payload: Payload, offset: int) -> int:
    view, sink, end = payload.view, Sink(payload), offset + payload.nbytes
    while offset < end:
        nbytes = min(_piece_size(payload), end - offset)
        sieved = _worth_sieving(view, offset, nbytes)
        room = sink.room(sieved or nbytes)
        if sieved:
            got = _sieve(descriptor, view, offset, room)
        else:
            runs = view.layout.runs(offset, nbytes)
            got = descriptor.transfer(view.disp, *runs, memoryview(room), False)
        sink.store(room.part(0, got))
        if got < room.nbytes:
            break
        offset += got
    return sink.finish()


def _worth_sieving(view: View, offset: int, nbytes: int) -> int:
    """How many of these bytes to get by one read that takes the gaps too. It may be none."""
    if view.is_contiguous or not view.ascends:
        return 0
    nbytes = min(nbytes, view.offset_of(view.position_of(offset) + SIEVE) - offset)
    low, high = view.span(offset, nbytes)
    if high - low == nbytes:
        return 0
    if high - low <= SURELY_SIEVED * nbytes:
        return nbytes
    starts, _ = view.layout.runs(offset, nbytes)
    return nbytes if high - low <= WIDEST_SIEVED_STRIDE * len(starts) else 0


def _sieve(descriptor: Descriptor, view: View, offset: int, room: Region) -> int:
    low, high = view.span(offset, room.nbytes)
    window = Block(high - low)
    got = view.offset_of(low + descriptor.read(memoryview(window), low)) - offset
    copy_in_batches(laid_over(window, low - view.disp, view.layout, offset, got), room)
    return got
