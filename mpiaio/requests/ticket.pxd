cimport cython
from libc.stdint cimport int32_t, int64_t

from mpiaio.engine.operation cimport Operation


cdef class StatusFields:
    # `tomemory` exposes these, which lie together.
    cdef public int64_t _count
    cdef public int32_t _source, _tag, _error, _cancelled


@cython.final
cdef class Ticket:
    cdef readonly Operation operation
    cdef public bint active  # MPI's state: started, and not yet waited for
    cdef public bint generalized  # the operation has `describe` and `release` methods
    cdef public object starter  # of a persistent request
    cdef public bint retracted, abandoned, showing_cancel  # the ways to be a cancelled future
    cdef public object cancel_message, waiters
    cdef dict named_loops  # by thread: see `loop_of` in waiter.pyx
    cdef object relay  # which holds the result that the program has yet to be given: see relays.pyx
    cdef object kept_status

    cpdef begin(self, Operation operation)
    cpdef describe(self, StatusFields status)
    cpdef bint collect(self, StatusFields status) except -1
    cpdef status(self)
    cpdef result(self)
    cpdef failure(self)
    cdef bint is_unread(self) noexcept
    cpdef consume(self)
    cdef hold_for(self, relay)
    cdef mark_unread(self)


cpdef fill_status(StatusFields status, Operation operation)
cdef StatusFields blank_status()
cdef another_handle(request)
cdef Ticket ticket_of(request)
