"""The link from a process to itself: a frame is delivered as it is written."""

from libc.stdint cimport int64_t

from mpiaio.datatypes.region cimport Region
from mpiaio.transport.link cimport Header, Link

cdef enum:
    PIECE = 16384


cdef class LoopbackLink(Link):
    def __cinit__(self):
        self.fragment = 1 << 20

    cdef bint write(self, Header* header, Region source, int64_t offset) except -1:
        cdef char[PIECE] piece
        cdef int64_t size, end = offset + header.length
        self.sink.begin(header)
        if offset < end and source.dense:
            self.sink.take(source.base + offset, end - offset)
            return True
        while offset < end:
            size = min(<int64_t>PIECE, end - offset)
            source.read(offset, piece, size)
            self.sink.take(piece, size)
            offset += size
        return True
