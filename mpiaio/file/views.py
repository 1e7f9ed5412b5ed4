"""The part of a file that a rank sees.

A view is a stream of bytes, as they are stored. An *offset* counts those, and a *position* counts
the bytes of the whole file.
"""

import operator

from mpiaio import errors
from mpiaio._binding import Layout
from mpiaio.datatypes import layouts
from mpiaio.datatypes.buffers import item_of
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.predefined import BYTE
from mpiaio.file.constants import LARGEST_OFFSET
from mpiaio.file.representations import encoding_named


def _bad_type(detail: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_TYPE, detail)


def checked_offset(value: int, what: str) -> int:
    value = operator.index(value)
    if not 0 <= value <= LARGEST_OFFSET:
        raise errors.MPIError(errors.ERR_ARG, f"{what} {value} is outside 0 to 2**63 - 1")
    return value


class View:
    def __init__(self, disp: int, etype: Datatype, filetype: Datatype, datarep: str) -> None:
        self.disp, self.datarep = disp, datarep
        self.encoding = encoding_named(datarep)
        self.etype: Datatype = item_of(etype).datatype
        self.filetype: Datatype = item_of(filetype).datatype
        self.etype_size = self.stored_layout(etype).size
        self.layout = layout = self.stored_layout(filetype)
        if self.etype_size == 0:
            raise _bad_type("the etype is empty")
        if layout.size % self.etype_size:
            raise _bad_type(
                f"a filetype of {layout.size} bytes is not made of etypes of {self.etype_size}"
            )
        if layout.size and layout.low < 0:
            raise _bad_type(f"the filetype has the negative displacement {layout.low}")
        if layout.size and layout.extent <= 0:
            raise _bad_type(f"the filetype's extent is {layout.extent}, so it cannot tile a file")
        self.is_contiguous = layout.is_run and layout.size == layout.extent
        # The standard asks for that. Other views work too, without sieving and aggregators.
        self.ascends = layouts.ascends(layout)

    def stored_layout(self, datatype: Datatype) -> Layout:
        if self.encoding is not None:
            datatype = self.encoding.stored_type(Datatype(datatype))
        return Datatype._state_of(datatype).layout

    def position_of(self, offset: int) -> int:
        return self.disp + self.layout.displacement_of(offset)

    def offset_of(self, position: int) -> int:
        """How many of the view's bytes lie before a position."""
        return self.layout.bytes_below(min(position - self.disp, LARGEST_OFFSET))

    def span(self, offset: int, nbytes: int) -> tuple[int, int]:
        """The positions between which some bytes lie. Raises if the view does not have them."""
        if nbytes == 0:
            return 0, 0
        if self.layout.size == 0:
            raise errors.MPIError(errors.ERR_IO, "the view is empty, since its filetype is")
        low, high = self.layout.span(-(-(offset + nbytes) // self.layout.size))
        if max(self.disp + high, offset + nbytes) > LARGEST_OFFSET:
            detail = f"offset {offset // self.etype_size} is beyond the largest possible file"
            raise errors.MPIError(errors.ERR_ARG, detail)
        if not self.ascends:
            return self.disp + low, self.disp + high
        return self.position_of(offset), self.position_of(offset + nbytes - 1) + 1

    def byte_offset(self, etypes: int) -> int:
        if self.layout.size == 0:
            return self.disp
        self.span(etypes * self.etype_size, 1)
        return self.position_of(etypes * self.etype_size)

    def end(self, file_size: int) -> int:
        """The first etype that begins at or after the end of the file."""
        return -(-self.offset_of(file_size) // self.etype_size)


WHOLE_FILE = View(0, BYTE, BYTE, "native")
