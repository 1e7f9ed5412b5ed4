from libc.stdint cimport uint64_t

from mpiaio.datatypes.region cimport Region
from mpiaio.engine.inbox cimport Message
from mpiaio.engine.outbox cimport Outbox
from mpiaio.transport.link cimport Header, Link, Sink


cdef enum:  # how far an Expectation has come
    UNUSED
    EXPECTING
    FILLING
    FULFILLED
    DISAPPOINTED


cdef struct Expectation:  # see Channel.recv_at_once
    int stage
    uint64_t context, signature
    int source, tag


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
    cdef bint has_sockets  # on which a payload may come in pieces
    cdef bint severed  # the link that it was written to has ended
    cdef Outbox outbox
    cdef dict arriving
    cdef Message current
    cdef Message lending  # an offer whose Loan is yet to be read
    cdef Expectation expected
    cdef Region expected_into
    cdef object __weakref__

    cdef bint meets_expectation(self, const Header* header) except -1
    cdef int retire(self, Link link) except -1


cpdef bint anyone_died() noexcept
