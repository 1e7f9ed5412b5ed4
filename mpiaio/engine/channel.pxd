from libc.stdint cimport int64_t, uint64_t

from mpiaio.datatypes.region cimport Region
from mpiaio.engine.inbox cimport Receive
from mpiaio.engine.operation cimport Operation


cdef class Channel:
    cdef readonly uint64_t id
    cdef readonly int rank
    cdef readonly tuple peers
    cdef readonly bint observed  # whether `message_hooks` see its messages
    cdef public bint suspect  # a receive from ANY_SOURCE needs a closer look
    cdef public object pending_error  # for the next collective to raise
    cdef object __weakref__

    cpdef Operation send(self, buf, int64_t dest, int64_t tag, int mode=*, uint64_t signature=*)
    cpdef Operation recv(self, buf, int64_t source, int64_t tag, uint64_t signature=*)
    cpdef Operation recv_payload(self, int64_t source, int64_t tag, uint64_t signature=*)
    cpdef enter(self, int tag, uint64_t signature, uint64_t contents=*)
    cdef int check(self, int64_t rank, int64_t tag, bint receiving) except -1
    cdef Receive new_receive(self, int mode, int64_t source, int64_t tag)
    cdef bint recv_at_once(self, Region region, int source, int tag, uint64_t signature) except -1
    cdef Operation post(self, Receive receive)
    cdef Operation post_observed(self, Receive receive)
