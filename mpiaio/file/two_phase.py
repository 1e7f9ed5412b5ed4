"""Two-phase I/O: collective access to interleaved parts of a file, through a few aggregators.

It goes in rounds. Each covers one stretch of the file, cut into a *file domain* for each
aggregator. A rank's bytes in a domain are a *piece*. It tells the aggregator how they lie there,
and they travel between its buffer and the aggregator's *collective buffer*. So the file sees few,
large system calls, and an aggregator needs memory for one domain alone. Stretches in which nobody
has a byte are skipped.
"""

from __future__ import annotations  # or each call would evaluate those of its nested functions

from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from mpiaio import errors
from mpiaio._binding import (
    Block,
    BufferDescriptor,
    Peer,
    Typerep,
    ViewBase,
    bytes_desc,
    copy,
    finished,
)
from mpiaio.collectives import inner
from mpiaio.datatypes import typereps
from mpiaio.file.collective_request import CollectiveRequest
from mpiaio.file.constants import BRIEF
from mpiaio.file.descriptor import Descriptor
from mpiaio.file.hints import choose_aggregators
from mpiaio.file.order import end_of
from mpiaio.file.transfer import BATCH, Packer, Payload, Unpacker, copy_in_batches, laid_over
from mpiaio.file.views import WHOLE_FILE
from mpiaio.file.workers import workers

T = TypeVar("T")

PAGE = 4096
LARGEST_TYPEREP = 16 << 10  # bytes of tables. Of a larger one, only the piece's runs are sent.


class AccessRange(NamedTuple):
    """What a rank brings to a collective access."""

    low: int
    high: int
    can_aggregate: bool
    has_gaps: bool
    file_size: int | None  # given for a read with gaps


class Aggregation(NamedTuple):
    aggregators: list[int]
    domain_size: int
    start: int
    is_small: bool  # it has one round, and native data


def plan_aggregation(
    values: Sequence[Any], members: Sequence[Peer], hints: dict[str, str], is_native: bool
) -> Aggregation | None:
    """None if each rank had better do its own access. `values` are the ranks' ranges, as tuples."""
    ranges = [AccessRange(*value) for value in values]
    spans = sorted(each[:2] for each in ranges if each.low < each.high)
    interleaved = any(low < high for (_, high), (low, _) in pairwise(spans))
    if not interleaved or not any(each.has_gaps for each in ranges):
        return None
    if not all(each.can_aggregate for each in ranges):
        return None
    start, end = spans[0][0], max(high for _, high in spans)
    sizes = [each.file_size for each in ranges if each.file_size is not None]
    if sizes and end > max(sizes):
        return None  # a read that ends early, where each rank must find its own count
    largest, width = int(hints["cb_buffer_size"]), end - start + PAGE
    if is_native and width <= min(BRIEF, largest):
        return Aggregation([0], width, start, True)
    aggregators = choose_aggregators(members, int(hints["cb_nodes"]))
    pages = (end - start) // (PAGE * len(aggregators)) + 2
    return Aggregation(aggregators, min(largest, pages * PAGE), start, False)


class Piece(NamedTuple):
    """Some packed bytes of a typerep whose displacements count from `origin` in the file."""

    typerep: list[Any]
    origin: int
    offset: int
    nbytes: int
    low: int
    high: int


def _typerep_of_runs(starts: Any, lengths: Any, low: int, high: int) -> Typerep:
    """Of ascending runs, which are given as arrays of 64-bit integers."""
    import numpy

    ends = numpy.cumsum(lengths)
    tables = starts.tobytes(), ends.tobytes()
    return Typerep(int(ends[-1]), high - low, 0, low, high, (typereps.run(1),), *tables)


class CollectiveBuffer:
    """An aggregator's memory for the pieces of one round, by their ranks."""

    def __init__(self, pieces: dict[int, Piece]) -> None:
        self._pieces = pieces
        self._typereps = {rank: typereps.import_typerep(pieces[rank].typerep) for rank in pieces}
        self._start = min((piece.low for piece in pieces.values()), default=0)
        end = max((piece.high for piece in pieces.values()), default=0)
        self._memory = Block(end - self._start)
        self.places = self._places_in(self._memory)

    def _places_in(self, memory: BufferDescriptor) -> dict[int, BufferDescriptor]:
        return {
            rank: laid_over(memory, self._start - origin, self._typereps[rank], offset, nbytes)
            for rank, (_, origin, offset, nbytes, _, _) in self._pieces.items()
        }

    async def read(self, descriptor: Descriptor) -> None:
        memory = self._memory
        if await descriptor.transfer(WHOLE_FILE, self._start, memory, False) < memory.nbytes:
            detail = f"{descriptor.path!r} was cut short during a collective read"
            raise errors.MPIError(errors.ERR_IO, detail)

    def coverage(self) -> bytearray:
        """A 1 for each byte that a piece has, and a 0 for the others."""
        covered = bytearray(self._memory.nbytes)
        marks = bytes_desc(b"\1" * min(BATCH, len(covered)))
        for place in self._places_in(bytes_desc(covered)).values():
            for offset in range(0, place.nbytes, BATCH):
                nbytes = min(BATCH, place.nbytes - offset)
                copy(marks.part(0, nbytes), place.part(offset, nbytes))
        return covered

    async def write(self, descriptor: Descriptor, covered: bytearray) -> None:
        """Write the bytes that the pieces cover. The gaps are not this call's to touch."""
        if 0 in covered:
            await workers.run(self._write_runs, descriptor, covered)
        else:
            await descriptor.transfer(WHOLE_FILE, self._start, self._memory, True)

    def _write_runs(self, descriptor: Descriptor, covered: bytearray) -> None:
        import numpy

        for first in range(0, len(covered), BATCH):
            mask = numpy.frombuffer(covered, bool)[first : first + BATCH]
            edges = numpy.flatnonzero(numpy.diff(mask, prepend=False, append=False))
            if len(edges):
                starts, bounds = edges[::2], (int(edges[0]), int(edges[-1]))
                view = ViewBase()
                view.disp = self._start + first
                view.typerep = runs = _typerep_of_runs(starts, edges[1::2] - starts, *bounds)
                data = laid_over(self._memory, -first, runs, 0, runs.size)
                descriptor.transfer_here(view, 0, data, True)


class TwoPhase:
    """One rank's part in one access."""

    def __init__(
        self,
        request: CollectiveRequest,
        descriptor: Descriptor,
        aggregation: Aggregation,
        payload: Payload,
        offset: int,
        nbytes: int,
    ) -> None:
        self._request, self._descriptor, self._aggregation = request, descriptor, aggregation
        self._payload, self._view = payload, payload.view
        self._offset, self._end = offset, offset + nbytes
        self._typerep: list[Any] | None = typereps.export_typerep(self._view.typerep)
        if sum(len(node[2]) + len(node[3]) for node in self._typerep) > LARGEST_TYPEREP:
            self._typerep = None

    async def run(self) -> int:
        """Returns the bytes of the buffer used. The caller makes the last agreement."""
        return await (self._write() if self._payload.writing else self._read())

    async def _write(self) -> int:
        packer, or_abort = Packer(self._payload), self._request.or_abort

        def pack(start: int) -> tuple[dict[int, Piece], BufferDescriptor]:
            pieces = self._cut(start)
            return pieces, packer.take(sum(piece.nbytes for piece in pieces.values()))

        start: int | None = self._aggregation.start
        while start is not None:
            (pieces, data), start = await self._begin_round(pack, start)
            buffer = await or_abort(self._announce(pieces))
            await or_abort(self._move(_parts(data, pieces), buffer.places))
            if buffer.places:
                await buffer.write(self._descriptor, await self._work(buffer.coverage))
        return self._payload.desc.nbytes

    async def _read(self) -> int:
        unpacker, or_abort = Unpacker(self._payload), self._request.or_abort
        start: int | None = self._aggregation.start
        while start is not None:
            pieces, start = await self._begin_round(self._cut, start)
            buffer = await or_abort(self._announce(pieces))
            if buffer.places:
                await buffer.read(self._descriptor)
            room = unpacker.room(sum(piece.nbytes for piece in pieces.values()))
            await self._request.agree()  # an aggregator's read may have failed
            await or_abort(self._move(buffer.places, _parts(room, pieces)))
            await self._work(unpacker.store, room)
        return await self._work(unpacker.finish)

    def _work(self, function: Callable[..., T], *arguments: object) -> Awaitable[T]:
        """Copy or convert. A long step would hold up an event loop, or the control thread."""
        if self._aggregation.is_small:
            return finished(function(*arguments))
        return workers.run(function, *arguments)

    async def _begin_round(self, cut: Callable[[int], T], start: int) -> tuple[T, int | None]:
        """Cut this rank's pieces, and agree where the next round starts, if there can be one."""

        async def pieces() -> T:
            return await self._work(cut, start)

        if self._aggregation.is_small:
            return await self._request.or_abort(pieces()), None
        return await pieces(), await self._next_start()

    def _cut(self, start: int) -> dict[int, Piece]:
        """This rank's pieces in the round that has the position `start`, by their aggregators."""
        size, pieces = self._aggregation.domain_size, {}
        edge = start - start % min(size, PAGE)
        for aggregator in self._aggregation.aggregators:
            edge += size
            stop = min(self._view.offset_of(edge), self._end)
            if stop > self._offset:
                pieces[aggregator] = self._piece(self._offset, stop - self._offset)
                self._offset = stop
        return pieces

    def _piece(self, offset: int, nbytes: int) -> Piece:
        view = self._view
        low, high = view.span(offset, nbytes)
        if self._typerep is not None:
            return Piece(self._typerep, view.disp, offset, nbytes, low, high)
        runs = _typerep_of_runs(
            *view.typerep.runs(offset, nbytes), low - view.disp, high - view.disp
        )
        return Piece(typereps.export_typerep(runs), view.disp, 0, nbytes, low, high)

    async def _next_start(self) -> int | None:
        def earliest(positions: list[int | None]) -> int | None:
            return min((position for position in positions if position is not None), default=None)

        own = self._view.position_of(self._offset) if self._offset < self._end else None
        start: int | None = await self._request.agree(own, earliest, wants_decision=own is not None)
        return start

    async def _announce(self, pieces: dict[int, Piece]) -> CollectiveBuffer:
        """Tell each aggregator of this rank's piece, if any. Gives this rank's own buffer."""
        coll, aggregators = self._request.private(), self._aggregation.aggregators
        sources = range(coll.size if coll.rank in aggregators else 0)
        outgoing = {rank: pieces.get(rank) for rank in aggregators}
        heard = await inner.exchange_objects(coll, outgoing, sources)
        return CollectiveBuffer({rank: piece for rank, piece in enumerate(heard) if piece})

    async def _move(
        self, outgoing: dict[int, BufferDescriptor], incoming: dict[int, BufferDescriptor]
    ) -> None:
        coll, outgoing, incoming = self._request.private(), dict(outgoing), dict(incoming)
        own = [descs.pop(coll.rank) for descs in (outgoing, incoming) if coll.rank in descs]
        exchange = inner.exchange(coll, outgoing, incoming)
        try:
            if own:
                await self._work(copy_in_batches, *own)
        except Exception:
            await end_of(exchange)  # it uses the program's buffer, so it must not outlast the call
            raise
        await exchange


def _parts(data: BufferDescriptor, pieces: dict[int, Piece]) -> dict[int, BufferDescriptor]:
    parts, offset = {}, 0
    for aggregator, piece in pieces.items():
        parts[aggregator] = data.part(offset, piece.nbytes)
        offset += piece.nbytes
    return parts
