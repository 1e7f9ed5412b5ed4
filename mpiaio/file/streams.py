"""A program's buffer as the bytes that a file stores, taken or filled a piece at a time.

This is work for the workers. They copy in batches, since a copy holds the GIL.
"""

from mpiaio import errors
from mpiaio.datatypes.buffers import is_fortran_slice, unswapped
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.parsing import region_of
from mpiaio.datatypes.region import Block, Item, Region, bytes_region, copy
from mpiaio.datatypes.typemap import TypeState
from mpiaio.file.views import View

BATCH = 256 << 10


def copy_in_batches(source: Region, target: Region) -> None:
    for offset in range(0, source.nbytes, BATCH):
        nbytes = min(BATCH, source.nbytes - offset)
        copy(source.part(offset, nbytes), target.part(offset, nbytes))


def _is_bytes(state: TypeState, signature: int) -> bool:
    return signature == 0 and state.element is not None and state.element.layout.size == 1


def _unit_of_conversion(region: Region, view: View) -> TypeState:
    """The smallest type that the buffer is an array of."""
    state: TypeState = region.datatype._state
    etype = view.etype._state
    # NumPy's int64 counts as LONG, which external32 cuts to 4 bytes: the etype knows better.
    fits_etype = _is_bytes(state, region.signature) or region.signature == etype.signature != 0
    if fits_etype and not _is_bytes(etype, etype.signature):
        state = etype
    while len(state.parts) == 1:
        state = state.parts[0][1]
    return state


class Payload:
    """A buffer argument under a view. `nbytes` is its size in the file."""

    def __init__(self, buf: object, view: View, writing: bool) -> None:
        self.view, self.writing = view, writing
        region = region_of(buf, not writing)
        if not region.dense and is_fortran_slice(buf):
            raise _order_in_doubt()
        self.encoding = view.encoding if region.nbytes else None
        if self.encoding is None:
            self.region, self.nbytes = unswapped(region), region.nbytes
        else:
            unit = _unit_of_conversion(region, view)
            count, rest = divmod(region.nbytes, unit.layout.size)
            if rest:
                raise _not_whole(region.nbytes, unit.layout.size)
            # The unit need not be committed, so it may have no Item of its own.
            item = Item(unit.layout, unit.signature, Datatype._wrap(unit))
            self.region = region.retyped(0, count, item)
            self.unit_size = self.encoding.size_of(unit)
            self.nbytes = count * self.unit_size
        self.etypes, rest = divmod(self.nbytes, view.etype_size)
        if rest:
            raise _not_whole(self.nbytes, view.etype_size)
        self.is_direct = self.encoding is None and self.region.dense

    def batch(self, first: int) -> Region:
        """The items to convert next."""
        return self.region.slice(first, min(self.region.count - first, BATCH // self.unit_size + 1))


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


class Source:
    """Gives a payload's stored bytes, in order."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload
        self._taken = 0  # bytes, or items if they are converted
        self._converted: Region = Block(0)  # and not yet given

    def take(self, nbytes: int) -> Region:
        """The next bytes, as dense memory: the program's own, if it can be."""
        payload = self._payload
        if payload.encoding is None:
            part = payload.region.part(self._taken, nbytes)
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


class Sink:
    """Takes a payload's stored bytes, in order: fill the next `room`, then `store` it."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload
        self._stored = 0  # bytes of the program's buffer
        self._unconverted = bytearray()

    def room(self, nbytes: int) -> Region:
        payload = self._payload
        return payload.region.part(self._stored, nbytes) if payload.is_direct else Block(nbytes)

    def store(self, filled: Region) -> None:
        payload = self._payload
        if payload.encoding is None:
            if not payload.is_direct:
                copy_in_batches(filled, payload.region.part(self._stored, filled.nbytes))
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
            data = bytes_region(self._unconverted[: count * payload.unit_size])
            del self._unconverted[: data.nbytes]
            first = self._stored // payload.region.item.layout.size
            target = payload.region.slice(first, count)
            self._stored += payload.encoding.decode(data, target)
