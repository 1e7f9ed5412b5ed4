from libc.stdint cimport uint64_t

from mpiaio.engine.inbox cimport Message
from mpiaio.engine.outbox cimport Outbox
from mpiaio.transport.link cimport Link, Sink


cdef class Endpoint(Sink):
    cdef readonly str job
    cdef readonly int rank
    cdef public str node
    cdef public object card
    cdef public str trouble
    cdef readonly bint gone, died, said_goodbye
    cdef public bint suspect  # a receive from it needs a closer look: see failures.examine
    cdef readonly list links
    cdef readonly uint64_t frames_received
    cdef bint severed  # the link that it was written to has ended
    cdef Outbox outbox
    cdef dict arriving
    cdef Message current
    cdef object __weakref__

    cdef int retire(self, Link link) except -1
