"""The part of a file that a rank sees.

A view is a stream of bytes, as they are stored. An *offset* counts those, and a *position* counts
the bytes of the whole file.
"""

import operator

from mpiaio import errors
from mpiaio._binding import Typerep, ViewBase
from mpiaio.datatypes import typereps
from mpiaio.datatypes.buffers import committed_type_of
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


class View(ViewBase):
    def __init__(self, disp: int, etype: Datatype, filetype: Datatype, datarep: str) -> None:
        self.datarep = datarep
        self.encoding = encoding_named(datarep)
        self.etype: Datatype = committed_type_of(etype).datatype
        self.filetype: Datatype = committed_type_of(filetype).datatype
        self.etype_size = self.stored_typerep(etype).size
        self.typerep = typerep = self.stored_typerep(filetype)
        if self.etype_size == 0:
            raise _bad_type("the etype is empty")
        if typerep.size % self.etype_size:
            raise _bad_type(
                f"a filetype of {typerep.size} bytes is not made of etypes of {self.etype_size}"
            )
        if typerep.size and typerep.low < 0:
            raise _bad_type(f"the filetype has the negative displacement {typerep.low}")
        if typerep.size and typerep.extent <= 0:
            raise _bad_type(f"the filetype's extent is {typerep.extent}, so it cannot tile a file")
        self.is_contiguous = typerep.is_run and typerep.size == typerep.extent
        # The standard requires ascending displacements. Other views work too, without data
        # sieving and aggregators.
        self.ascends = self.is_contiguous or typereps.ascends(typerep)
        self.move_to(disp)

    def move_to(self, disp: int) -> None:
        typerep, self.disp, self.native_reach = self.typerep, disp, -1
        if self.encoding is None and typerep.size:
            tiles = max(LARGEST_OFFSET - disp - typerep.high, 0) // typerep.extent
            self.native_reach = min(tiles * typerep.size, LARGEST_OFFSET)

    def stored_typerep(self, datatype: Datatype) -> Typerep:
        if self.encoding is not None:
            datatype = self.encoding.stored_type(Datatype(datatype))
        return Datatype._state_of(datatype).typerep

    def position_of(self, offset: int) -> int:
        return self.disp + self.typerep.displacement_of(offset)

    def offset_of(self, position: int) -> int:
        """How many of the view's bytes lie before a position."""
        return self.typerep.bytes_below(min(position - self.disp, LARGEST_OFFSET))

    def span(self, offset: int, nbytes: int) -> tuple[int, int]:
        """The positions between which some bytes lie. Raises if the view does not have them."""
        if nbytes == 0:
            return 0, 0
        if self.is_contiguous and offset + nbytes <= self.native_reach:
            low = self.disp + self.typerep.start + offset
            return low, low + nbytes
        if self.typerep.size == 0:
            raise errors.MPIError(errors.ERR_IO, "the view is empty, since its filetype is")
        low, high = self.typerep.span(-(-(offset + nbytes) // self.typerep.size))
        if max(self.disp + high, offset + nbytes) > LARGEST_OFFSET:
            detail = f"offset {offset // self.etype_size} is beyond the largest possible file"
            raise errors.MPIError(errors.ERR_ARG, detail)
        if not self.ascends:
            return self.disp + low, self.disp + high
        return self.position_of(offset), self.position_of(offset + nbytes - 1) + 1

    def byte_offset(self, etypes: int) -> int:
        if self.typerep.size == 0:
            return self.disp
        self.span(etypes * self.etype_size, 1)
        return self.position_of(etypes * self.etype_size)

    def end(self, file_size: int) -> int:
        """The first etype that begins at or after the end of the file."""
        return -(-self.offset_of(file_size) // self.etype_size)


WHOLE_FILE = View(0, BYTE, BYTE, "native")
