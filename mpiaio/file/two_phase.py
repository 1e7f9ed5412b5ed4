"""Two-phase I/O: collective access to interleaved parts of a file, through a few aggregators.

It goes in rounds. Each covers one stretch of the file, cut into a *file domain* for each
aggregator. A rank's bytes in a domain are a *piece*. It tells the aggregator how they lie there,
and they travel between its buffer and the aggregator's *collective buffer*. So the file sees few,
large system calls, and an aggregator needs memory for one domain alone. Stretches in which nobody
has a byte are skipped.
"""

from collections.abc import Awaitable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from mpiaio import errors
from mpiaio._binding import Block, BufferDescriptor, Peer, Typerep, bytes_desc, copy
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import abort
from mpiaio.datatypes import typereps
from mpiaio.file.descriptor import Descriptor, workers
from mpiaio.file.hints import choose_aggregators
from mpiaio.file.open_file import CollectiveRequest
from mpiaio.file.order import end_of
from mpiaio.file.transfer import BATCH, Packer, Payload, Unpacker, copy_in_batches, laid_over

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


def plan_aggregation(
    values: Sequence[Any], members: Sequence[Peer], hints: dict[str, str]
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
    aggregators = choose_aggregators(members, int(hints["cb_nodes"]))
    pages = (end - start) // (PAGE * len(aggregators)) + 2
    return Aggregation(aggregators, min(int(hints["cb_buffer_size"]), pages * PAGE), start)


class Piece(NamedTuple):
    """Some packed bytes of a typerep whose displacements count from `origin` in the file."""

    typerep: list[Any]
    origin: int
    offset: int
    nbytes: int
    low: int
    high: int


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

    def read(self, descriptor: Descriptor) -> None:
        if descriptor.read(memoryview(self._memory), self._start) < self._memory.nbytes:
            detail = f"{descriptor.path!r} was cut short during a collective read"
            raise errors.MPIError(errors.ERR_IO, detail)

    def write(self, descriptor: Descriptor) -> None:
        """Write the bytes that the pieces cover. The gaps are not this call's to touch."""
        import numpy

        covered = numpy.zeros(self._memory.nbytes, bool)
        marks = bytes_desc(b"\1" * min(BATCH, len(covered)))
        for place in self._places_in(bytes_desc(covered)).values():
            for offset in range(0, place.nbytes, BATCH):
                nbytes = min(BATCH, place.nbytes - offset)
                copy(marks.part(0, nbytes), place.part(offset, nbytes))
        if covered.all():
            descriptor.write(memoryview(self._memory), self._start)
            return
        data = numpy.frombuffer(memoryview(self._memory), "u1")
        for first in range(0, len(data), BATCH):
            mask = covered[first : first + BATCH]
            edges = numpy.flatnonzero(numpy.diff(mask, prepend=False, append=False))
            starts, lengths = edges[::2].copy(), edges[1::2] - edges[::2]
            packed = data[first : first + BATCH][mask]
            descriptor.transfer(self._start + first, starts.data, lengths.data, packed.data, True)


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
        packer = Packer(self._payload)
        start: int | None = self._aggregation.start
        while start is not None:
            pieces = await workers.run(self._cut, start)
            data = await workers.run(packer.take, sum(piece.nbytes for piece in pieces.values()))
            start = await self._next_start()
            buffer = await self._or_abort(self._announce(pieces))
            parts = _parts(data, pieces)
            await self._or_abort(self._move(parts, buffer.places))
            if buffer.places:
                await workers.run(buffer.write, self._descriptor)
        return self._payload.desc.nbytes

    async def _read(self) -> int:
        unpacker = Unpacker(self._payload)
        start: int | None = self._aggregation.start
        while start is not None:
            pieces = await workers.run(self._cut, start)
            start = await self._next_start()
            buffer = await self._or_abort(self._announce(pieces))
            if buffer.places:
                await workers.run(buffer.read, self._descriptor)
            room = unpacker.room(sum(piece.nbytes for piece in pieces.values()))
            await self._request.agree()  # an aggregator's read may have failed
            await self._or_abort(self._move(buffer.places, _parts(room, pieces)))
            await workers.run(unpacker.store, room)
        return await workers.run(unpacker.finish)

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
        import numpy

        starts, lengths = view.typerep.runs(offset, nbytes)
        tables = starts.tobytes(), numpy.cumsum(lengths).tobytes()
        bounds = low - view.disp, high - view.disp
        runs = Typerep(nbytes, high - low, 0, *bounds, (typereps.run(1),), *tables)
        return Piece(typereps.export_typerep(runs), view.disp, 0, nbytes, low, high)

    async def _next_start(self) -> int | None:
        def earliest(positions: list[int | None]) -> int | None:
            return min((position for position in positions if position is not None), default=None)

        own = self._view.position_of(self._offset) if self._offset < self._end else None
        start: int | None = await self._request.agree(own, earliest, wants_decision=own is not None)
        return start

    async def _or_abort(self, steps: Awaitable[T]) -> T:
        """Await steps whose error cannot go to an agreement, since the peers are in an exchange."""
        try:
            return await steps
        except Exception as error:
            abort(self._request.coll, error)
            raise

    async def _announce(self, pieces: dict[int, Piece]) -> CollectiveBuffer:
        """Tell each aggregator of this rank's piece, if any. Gives this rank's own buffer."""
        coll, aggregators = self._request.coll, self._aggregation.aggregators
        sources = range(coll.size if coll.rank in aggregators else 0)
        outgoing = {rank: pieces.get(rank) for rank in aggregators}
        heard = await inner.exchange_objects(coll, outgoing, sources)
        return CollectiveBuffer({rank: piece for rank, piece in enumerate(heard) if piece})

    async def _move(
        self, outgoing: dict[int, BufferDescriptor], incoming: dict[int, BufferDescriptor]
    ) -> None:
        coll, outgoing, incoming = self._request.coll, dict(outgoing), dict(incoming)
        own = [descs.pop(coll.rank) for descs in (outgoing, incoming) if coll.rank in descs]
        steps = [inner.exchange(coll, outgoing, incoming)]
        if own:
            steps.append(workers.run(copy_in_batches, *own))
            await end_of(steps[1])  # both use the program's buffer, so neither may outlast the call
        for step in steps:
            await step


def _parts(data: BufferDescriptor, pieces: dict[int, Piece]) -> dict[int, BufferDescriptor]:
    parts, offset = {}, 0
    for aggregator, piece in pieces.items():
        parts[aggregator] = data.part(offset, piece.nbytes)
        offset += piece.nbytes
    return parts
