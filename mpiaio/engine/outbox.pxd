from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from mpiaio.datatypes.region cimport Region
from mpiaio.engine.operation cimport Operation
from mpiaio.transport.link cimport Header, Link


cdef extern from "mpiaio/engine/intervals.h":
    ctypedef struct Interval:
        void* owner

    ctypedef struct Intervals:
        pass

    void intervals_add(Intervals* set, Interval* node, void* owner, int64_t low, int64_t high)
    void intervals_discard(Intervals* set, Interval* node)
    bint intervals_any(const Intervals* set)
    Interval* intervals_next(Intervals* set, int64_t low, int64_t high, const Interval* after)


cdef enum:  # kinds of frame
    EAGER = 1  # an envelope, and the start of its payload
    OFFER = 2  # an envelope, and perhaps a Loan: the payload waits for ACCEPT
    ACCEPT = 3
    DATA = 4
    CREDIT = 5  # `size` bytes of the eager budget are free again
    RECALL = 6  # MPI_Cancel of an offer
    RECALLED = 7
    GOODBYE = 8
    FETCHED = 9  # in place of ACCEPT: the receiver has the payload already


cdef enum:
    EAGER_LIMIT = 65536
    ENVELOPE_COST = 384  # what an unmatched message takes beyond its payload


cdef class Outbox


cdef class Send(Operation):
    cdef Header header
    cdef readonly Region region
    cdef readonly Outbox outbox
    cdef int64_t sent
    cdef uint64_t token  # of its Loan, or 0
    cdef Interval memory  # that it has yet to read

    cdef bint offer(self, Link link) except -1
    cdef void end_loan(self) noexcept
    cdef void leave_buffer(self) noexcept
    cpdef let_go(self)


cdef class Outbox:
    cdef Link link
    cdef object envelopes, streams
    cdef dict offers
    cdef Send stalled
    cdef int64_t credit, credit_owed
    cdef uint32_t last_id
    cdef bint backlogged, closed

    cdef inline bint is_clear(self) noexcept
    cdef Operation send(self, Header* header, Region region, bint synchronous)
    cdef int signal(self, uint16_t kind, uint32_t id, int64_t size) except -1
    cdef int repay(self, int64_t size) except -1
    cdef int answered(self, uint32_t id, uint16_t answer) except -1
    cdef int enqueue(self, object queue, Send send) except -1
    cdef bint write(self, Send send) except -1
    cdef bint flush(self) except -1
    cdef list pending(self)


cdef bint is_sending() noexcept
cdef int protect_sends(Region target) except -1
cdef bint is_lending() noexcept
cdef bint flush_backlog() except -1
