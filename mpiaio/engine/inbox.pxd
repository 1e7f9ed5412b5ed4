cimport cython
from libc.stdint cimport int64_t, uint64_t

from mpiaio.datatypes.region cimport Block, Region
from mpiaio.engine.matching cimport Entry, Table
from mpiaio.engine.operation cimport Operation
from mpiaio.engine.outbox cimport Interval, Outbox
from mpiaio.transport.link cimport Header, Loan


cdef enum:  # what a Receive does with its message
    INTO_BUFFER
    INTO_NEW_MEMORY
    PROBE
    MATCHED_PROBE


cdef enum:  # why a message cannot be delivered
    SENDER_GONE = 1
    OUT_OF_MEMORY = 2


cdef struct Call:  # a collective, as one rank began it
    uint64_t signature
    uint64_t contents  # of its buffer, if all ranks must give buffers that are alike; or 0


cdef class Receive


@cython.final
@cython.no_gc
cdef class Message:
    cdef Header header
    cdef Loan loan
    cdef Entry[4] entries
    cdef uint64_t arrival
    cdef readonly object sender
    cdef Outbox outbox
    cdef Receive receive
    cdef Region target  # where the payload goes: the receive's buffer, or `storage`
    cdef Block storage
    cdef int64_t received
    cdef int fault
    cdef bint accepted  # the payload is on its way
    cdef bint complete, on_credit

    cdef int arrive(self) except -1
    cdef int match_or_queue(self) except -1
    cdef void unqueue(self) noexcept
    cdef int hold(self) except -1
    cdef int prepare_target(self) except -1
    cdef int store(self, const char* data, int64_t size) except -1
    cdef void end(self, int fault) noexcept


cdef class Receive(Operation):
    cdef readonly object channel
    cdef readonly uint64_t context, signature
    cdef readonly int wanted_source, wanted_tag
    cdef readonly Region region
    cdef readonly object sender
    cdef int mode
    cdef Entry entry
    cdef Message message
    cdef Interval memory  # of its buffer, while that is reserved

    cdef int post(self) except -1
    cdef int take(self, Message message) except -1
    cdef bint has_overwritten(self, Region other) noexcept
    cdef bint unpost(self) noexcept
    cdef int give_back(self, bint keep_payload) except -1


cdef Table unmatched
cdef object on_loan

cdef int check_unreserved(Region source) except -1
cdef Message new_message(const Header* header, object sender, Outbox outbox)
cdef int expect(object channel, uint64_t context, int tag, Call call) except -1
