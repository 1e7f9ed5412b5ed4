"""A buffer argument under a view, and the transfers that need Python between their system calls.

Those are the ones that convert values, and the writes that must leave some bytes out. They are work
for the workers, which copy in batches, since a copy holds the GIL.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from mpiaio import errors
from mpiaio._binding import (
    Block,
    BufferDescriptor,
    CommittedType,
    RawBuffer,
    Typerep,
    TypeState,
    bytes_desc,
    copy,
    desc_at,
    desc_of,
)
from mpiaio.datatypes.buffers import is_fortran_slice, unswapped
from mpiaio.datatypes.datatype import Datatype
from mpiaio.file.descriptor import Descriptor
from mpiaio.file.order import FileExtent
from mpiaio.file.views import WHOLE_FILE, View

BATCH = 256 << 10
PIECE = 1 << 20  # bounds the memory for packed bytes and for the list of their runs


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


def stored_bytes(buf: object, desc: BufferDescriptor) -> BufferDescriptor:
    """The bytes that a native view stores, of a parsed argument that is not dense."""
    if isinstance(buf, RawBuffer):
        return desc
    data = buf[0] if isinstance(buf, list | tuple) else buf
    flags = getattr(data, "flags", None)
    is_plain = getattr(data, "ndim", 2) < 2 or getattr(flags, "c_contiguous", False)
    if not is_plain and is_fortran_slice(buf):  # which parses the argument again
        raise _order_in_doubt()
    return unswapped(desc)


class Payload:
    """A buffer argument under a view. `nbytes` is its size in the file."""

    def __init__(self, buf: object, view: View, writing: bool) -> None:
        self.view, self.writing = view, writing
        desc = desc_of(buf, not writing)
        native = desc if desc.dense or buf is desc else stored_bytes(buf, desc)
        self.encoding = view.encoding if desc.nbytes else None
        if self.encoding is None:
            self.desc, self.nbytes = native, desc.nbytes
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


def transfer_in_pieces(
    descriptor: Descriptor, payload: Payload, offset: int, overtakers: list[FileExtent]
) -> int:
    """Write or read a payload at an offset of its view. Returns the bytes of the buffer used."""
    if overtakers and (
        edges := _edges_within(overtakers, *payload.view.span(offset, payload.nbytes))
    ):
        return _write_around(descriptor, payload, offset, edges)
    return (_write if payload.writing else _read)(descriptor, payload, offset)


def _write(descriptor: Descriptor, payload: Payload, offset: int) -> int:
    packer, end = Packer(payload), offset + payload.nbytes
    for first in range(offset, end, PIECE):
        descriptor.transfer_here(payload.view, first, packer.take(min(PIECE, end - first)), True)
    return payload.desc.nbytes


def _read(descriptor: Descriptor, payload: Payload, offset: int) -> int:
    unpacker, end = Unpacker(payload), offset + payload.nbytes
    for first in range(offset, end, PIECE):
        room = unpacker.room(min(PIECE, end - first))
        got = descriptor.transfer_here(payload.view, first, room, False)
        unpacker.store(room.part(0, got))
        if got < room.nbytes:
            break
    return unpacker.finish()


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
        data, done = packer.take(min(PIECE, end - first)), 0
        for low, high in _runs(payload.view, first, data.nbytes):
            passed = bisect_right(edges, low)  # odd if the run begins in bytes that must be left
            stretches = list(pairwise([low, *edges[passed : bisect_left(edges, high)], high]))
            for start, stop in stretches[passed % 2 :: 2]:
                part = data.part(done + start - low, stop - start)
                descriptor.transfer_here(WHOLE_FILE, start, part, True)
            done += high - low
    return payload.desc.nbytes
