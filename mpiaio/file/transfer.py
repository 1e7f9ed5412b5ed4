"""Moving bytes between a program's buffer and a file: packing, conversion and data sieving.

All but the making of a `Payload` is work for the workers. They copy in batches, since a copy may
hold the GIL.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from mpiaio import errors
from mpiaio._binding import (
    Block,
    BufferDescriptor,
    CommittedType,
    Typerep,
    bytes_desc,
    copy,
    desc_at,
    desc_of,
)
from mpiaio.datatypes.buffers import is_fortran_slice, unswapped
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.typemap import TypeState
from mpiaio.file.descriptor import Descriptor
from mpiaio.file.order import FileExtent
from mpiaio.file.views import View

BATCH = 256 << 10
PIECE = 1 << 20  # bounds the memory for packed bytes and for the list of their runs
SIEVE = 4 << 20
WIDEST_SIEVED_STRIDE = 8 << 10  # reading this much costs about as much as one more system call
SURELY_SIEVED = 64  # bytes read for each one wanted, up to which the runs are not even counted


def copy_in_batches(source: BufferDescriptor, target: BufferDescriptor) -> None:
    for offset in range(0, source.nbytes, BATCH):
        nbytes = min(BATCH, source.nbytes - offset)
        copy(source.part(offset, nbytes), target.part(offset, nbytes))


def _is_bytes(state: TypeState, signature: int) -> bool:
    return signature == 0 and state.element is not None and state.element.typerep.size == 1


def _unit_of_conversion(desc: BufferDescriptor, view: View) -> TypeState:
    """The smallest type that the buffer is an array of."""
    state: TypeState = desc.datatype._state
    etype = view.etype._state
    # NumPy's int64 counts as LONG, which external32 cuts to 4 bytes: the etype knows better.
    fits_etype = _is_bytes(state, desc.signature) or desc.signature == etype.signature != 0
    if fits_etype and not _is_bytes(etype, etype.signature):
        state = etype
    while len(state.parts) == 1:
        state = state.parts[0][1]
    return state


class Payload:
    """A buffer argument under a view. `nbytes` is its size in the file."""

    def __init__(self, buf: object, view: View, writing: bool) -> None:
        self.view, self.writing = view, writing
        desc = desc_of(buf, not writing)
        if not desc.dense and is_fortran_slice(buf):
            raise _order_in_doubt()
        self.encoding = view.encoding if desc.nbytes else None
        if self.encoding is None:
            self.desc, self.nbytes = unswapped(desc), desc.nbytes
        else:
            unit = _unit_of_conversion(desc, view)
            count, rest = divmod(desc.nbytes, unit.typerep.size)
            if rest:
                raise _not_whole(desc.nbytes, unit.typerep.size)
            # The unit need not be committed, so it may have no CommittedType of its own.
            committed = CommittedType(unit.typerep, unit.signature, Datatype._wrap(unit))
            self.desc = desc.retyped(0, count, committed)
            self.unit_size = self.encoding.size_of(unit)
            self.nbytes = count * self.unit_size
        self.etypes, rest = divmod(self.nbytes, view.etype_size)
        if rest:
            raise _not_whole(self.nbytes, view.etype_size)
        self.is_direct = self.encoding is None and self.desc.dense

    def batch(self, first: int) -> BufferDescriptor:
        """The items to convert next."""
        return self.desc.slice(first, min(self.desc.count - first, BATCH // self.unit_size + 1))


def _order_in_doubt() -> errors.MPIError:
    """A file does not record the order of its elements, so a wrong guess could never be noticed."""
    detail = (
        "a slice of a Fortran-order array could lie in the file in either order. For Fortran "
        "order, pass array.T. For C order, use a C-order array, as from np.ascontiguousarray"
    )
    return errors.MPIError(errors.ERR_TYPE, detail)


def _not_whole(nbytes: int, size: int) -> errors.MPIError:
    detail = f"a buffer of {nbytes} bytes is not a whole number of etypes of {size} bytes"
    return errors.MPIError(errors.ERR_IO, detail)


class Packer:
    """Gives a payload's stored bytes, in order."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload
        self._taken = 0  # bytes, or items if they are converted
        self._converted: BufferDescriptor = Block(0)  # and not yet given

    def take(self, nbytes: int) -> BufferDescriptor:
        """The next bytes, as dense memory: the program's own, if it can be."""
        payload = self._payload
        if payload.encoding is None:
            part = payload.desc.part(self._taken, nbytes)
            self._taken += nbytes
            if part.dense:
                return part
            copy_in_batches(part, packed := Block(nbytes))
            return packed
        taken, filled = Block(nbytes), 0
        while filled < nbytes:
            if self._converted.nbytes == 0:
                batch = payload.batch(self._taken)
                self._converted = payload.encoding.encode(batch)
                self._taken += batch.count
            ready = self._converted
            used = min(ready.nbytes, nbytes - filled)
            copy(ready.part(0, used), taken.part(filled, used))
            self._converted, filled = ready.part(used, ready.nbytes - used), filled + used
        return taken


class Unpacker:
    """Takes a payload's stored bytes, in order: fill the next `room`, then `store` it."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload
        self._stored = 0  # bytes of the program's buffer
        self._unconverted = bytearray()

    def room(self, nbytes: int) -> BufferDescriptor:
        payload = self._payload
        return payload.desc.part(self._stored, nbytes) if payload.is_direct else Block(nbytes)

    def store(self, filled: BufferDescriptor) -> None:
        payload = self._payload
        if payload.encoding is None:
            if not payload.is_direct:
                copy_in_batches(filled, payload.desc.part(self._stored, filled.nbytes))
            self._stored += filled.nbytes
            return
        data = memoryview(filled)
        for offset in range(0, len(data), BATCH):
            self._unconverted += data[offset : offset + BATCH]
            self._convert(len(self._unconverted) // payload.unit_size)

    def finish(self) -> int:
        """Returns how many bytes the program's buffer got."""
        self._convert(1 if self._unconverted else 0)  # the file ended inside an item
        return self._stored

    def _convert(self, count: int) -> None:
        payload = self._payload
        if count and payload.encoding is not None:
            data = bytes_desc(self._unconverted[: count * payload.unit_size])
            del self._unconverted[: data.nbytes]
            first = self._stored // payload.desc.committed.typerep.size
            target = payload.desc.slice(first, count)
            self._stored += payload.encoding.decode(data, target)


def laid_over(
    memory: BufferDescriptor, start: int, typerep: Typerep, offset: int, nbytes: int
) -> BufferDescriptor:
    """Some of a typerep's packed bytes, in memory that holds its displacements from `start` on."""
    items = -(-(offset + nbytes) // typerep.size)
    whole = desc_at(memory.address - start, items, CommittedType(typerep, 0, None), memory)
    return whole.part(offset, nbytes)


def transfer(
    descriptor: Descriptor, payload: Payload, offset: int, overtakers: list[FileExtent]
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
    view, packer, end = payload.view, Packer(payload), offset + payload.nbytes
    while offset < end:
        data = memoryview(packer.take(min(_piece_size(payload), end - offset)))
        offset += descriptor.transfer(view.disp, *view.typerep.runs(offset, len(data)), data, True)
    return payload.desc.nbytes


def _runs(view: View, offset: int, nbytes: int) -> Iterator[tuple[int, int]]:
    """The positions between which each run of some bytes lies."""
    for start, length in zip(*view.typerep.runs(offset, nbytes), strict=True):
        yield view.disp + start, view.disp + start + length


def _edges_within(writes: list[FileExtent], low: int, high: int) -> list[int]:
    """Where the bytes of some writes begin and end, by turns, if any lie between two positions."""
    runs: list[tuple[int, int]] = []
    for write in list(writes):
        write_low, write_high = write.span()
        if write_low < high and low < write_high:
            runs += _runs(write.view, write.offset.result() * write.view.etype_size, write.nbytes)
    edges: list[int] = []
    for start, end in sorted(runs):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += start, end
    return edges


def _write_around(descriptor: Descriptor, payload: Payload, offset: int, edges: list[int]) -> int:
    """Like `_write`, except for the bytes that `_edges_within` has found."""
    packer, end = Packer(payload), offset + payload.nbytes
    for first in range(offset, end, PIECE):
        data = memoryview(packer.take(min(PIECE, end - first)))
        for low, high in _runs(payload.view, first, len(data)):
            passed = bisect_right(edges, low)  # odd if the run begins in bytes that must be left
            stretches = list(pairwise([low, *edges[passed : bisect_left(edges, high)], high]))
            for start, stop in stretches[passed % 2 :: 2]:
                descriptor.write(data[start - low : stop - low], start)
            data = data[high - low :]
    return payload.desc.nbytes


def _read(descriptor: Descriptor, payload: Payload, offset: int) -> int:
    view, unpacker, end = payload.view, Unpacker(payload), offset + payload.nbytes
    while offset < end:
        nbytes = min(_piece_size(payload), end - offset)
        sieved = _worth_sieving(view, offset, nbytes)
        room = unpacker.room(sieved or nbytes)
        if sieved:
            got = _sieve(descriptor, view, offset, room)
        else:
            runs = view.typerep.runs(offset, nbytes)
            got = descriptor.transfer(view.disp, *runs, memoryview(room), False)
        unpacker.store(room.part(0, got))
        if got < room.nbytes:
            break
        offset += got
    return unpacker.finish()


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
    starts, _ = view.typerep.runs(offset, nbytes)
    return nbytes if high - low <= WIDEST_SIEVED_STRIDE * len(starts) else 0


def _sieve(descriptor: Descriptor, view: View, offset: int, room: BufferDescriptor) -> int:
    low, high = view.span(offset, room.nbytes)
    memory = Block(high - low)
    got = view.offset_of(low + descriptor.read(memoryview(memory), low)) - offset
    copy_in_batches(laid_over(memory, low - view.disp, view.typerep, offset, got), room)
    return got
