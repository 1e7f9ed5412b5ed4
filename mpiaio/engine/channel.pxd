cimport cython
from libc.stdint cimport int64_t, uint64_t

from mpiaio.core cimport api as core
from mpiaio.datatypes.region cimport Region
from mpiaio.engine.operation cimport CoreOperation, Operation


cdef class Channel
cdef class MatchedMessage


@cython.final
@cython.no_gc_clear
cdef class Send(CoreOperation):
    cdef readonly Channel channel
    cdef readonly Region region
    cdef readonly int dest, send_tag


@cython.final
@cython.no_gc_clear
cdef class Receive(CoreOperation):
    cdef readonly Channel channel
    cdef readonly Region region
    cdef readonly int wanted_source, wanted_tag
    cdef core.RequestKind kind
    cdef bint is_reserved
    cdef MatchedMessage matched  # which has taken over the request of a matched probe

    cdef Operation follow(self, core.Request* request)


@cython.final
cdef class Channel:
    cdef core.Context* context  # NULL for a null communicator
    cdef readonly uint64_t id
    cdef readonly int rank
    cdef readonly tuple peers
    cdef bint observed
    cdef object __weakref__

    cpdef Operation send(self, buf, int64_t dest, int64_t tag, int mode=*)
    cpdef Operation recv(self, buf, int64_t source, int64_t tag)
    cpdef Operation recv_payload(self, int64_t source, int64_t tag)
    cdef int check(self, int64_t rank, int64_t tag, bint receiving) except -1
    cdef int connect(self, int rank) except -1
    cdef Receive new_receive(self, core.RequestKind kind, Region region, int source, int tag)
    cdef Operation receive(self, Region region, int source, int tag, MatchedMessage matched)


@cython.final
cdef class MatchedMessage:
    cdef core.Request* probe
