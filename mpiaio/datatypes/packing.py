"""Explicit packing of items into bytes, and back."""

from operator import index

from mpiaio import errors
from mpiaio._binding import BaseDatatype, BufferDescriptor, RawBuffer, TypeState, copy, desc_of
from mpiaio.datatypes import external32
from mpiaio.datatypes.counts import checked_count
from mpiaio.datatypes.exposure import expose
from mpiaio.datatypes.named import NAMED
from mpiaio.datatypes.specs import BufSpec
from mpiaio.objects.attributes import Attributes
from mpiaio.objects.text import text_of


def _check_datarep(datarep: str) -> None:
    if datarep != "external32" and text_of(datarep, "a data representation") != "external32":
        detail = f"the only portable representation is 'external32', not {datarep!r}"
        raise errors.MPIError(errors.ERR_UNSUPPORTED_DATAREP, detail)


class Packing(Attributes[TypeState], BaseDatatype):
    __slots__ = ()

    def _items_in(self, data: BufSpec, writable: bool) -> BufferDescriptor:
        """As many items as the buffer has whole extents."""
        if isinstance(data, RawBuffer):
            return desc_of(data, writable)
        committed, memory = self._live().committed_type(), expose(data, writable)
        extent = committed.typerep.extent
        if extent <= 0 and committed.typerep.size:
            raise self._error(f"cannot count the buffer's items with an extent of {extent}")
        return memory.place(0, memory.nbytes // extent if extent > 0 else 0, committed)

    @staticmethod
    def _bytes_at(packed: BufSpec, writable: bool, position: int, nbytes: int) -> BufferDescriptor:
        memory = expose(packed, writable)
        if index(position) < 0:
            raise errors.MPIError(errors.ERR_ARG, f"position {position} is negative")
        if position + nbytes > memory.nbytes:
            detail = (
                f"{nbytes} bytes at position {position} do not fit in a buffer of {memory.nbytes}"
            )
            raise errors.MPIError(errors.ERR_TRUNCATE, detail)
        return memory.place(index(position), nbytes, NAMED["PACKED"].committed_type())

    def Pack(self, inbuf: BufSpec, outbuf: BufSpec, position: int, comm: object) -> int:
        """Pack all the items of `inbuf` into `outbuf`, and return the position after them.

        Raises:
            Exception: `ERR_TRUNCATE` if they do not fit.
        """
        if not comm:
            raise errors.null_communicator()
        return self._move_packed(inbuf, outbuf, position, False, 0)

    def Unpack(self, inbuf: BufSpec, position: int, outbuf: BufSpec, comm: object) -> int:
        """Fill `outbuf` with items packed in `inbuf`, and return the position after them.

        Raises:
            Exception: `ERR_TRUNCATE` if `inbuf` ends too early.
        """
        if not comm:
            raise errors.null_communicator()
        return self._move_packed(outbuf, inbuf, position, True, 0)

    def Pack_size(self, count: int, comm: object) -> int:
        """Return the exact number of bytes that `Pack` makes of `count` items."""
        if not comm:
            raise errors.null_communicator()
        return checked_count(count) * self.size

    def Pack_external(self, datarep: str, inbuf: BufSpec, outbuf: BufSpec, position: int) -> int:
        """Like `Pack`, in the portable representation `"external32"`.

        Raises:
            Exception: `ERR_CONVERSION` for a value that it cannot hold. It gives `LONG` 4 bytes.
        """
        _check_datarep(datarep)
        if width := external32.swap_width(self._live()):
            return self._move_packed(inbuf, outbuf, position, False, width)
        external = external32.to_external(self._items_in(inbuf, False))
        copy(external, self._bytes_at(outbuf, True, position, external.nbytes))
        return index(position) + external.nbytes

    def Unpack_external(self, datarep: str, inbuf: BufSpec, position: int, outbuf: BufSpec) -> int:
        """Like `Unpack`, from the portable representation `"external32"`."""
        _check_datarep(datarep)
        if width := external32.swap_width(self._live()):
            return self._move_packed(outbuf, inbuf, position, True, width)
        items = self._items_in(outbuf, True)
        nbytes = items.count * self._state.external_size
        packed = self._bytes_at(inbuf, False, position, nbytes)
        if not packed.dense:
            packed = packed.snapshot()
        external32.from_external(packed, items)
        return index(position) + nbytes

    def Pack_external_size(self, datarep: str, count: int) -> int:
        """Return the exact number of bytes that `Pack_external` makes of `count` items."""
        _check_datarep(datarep)
        return checked_count(count) * self._live().external_size
