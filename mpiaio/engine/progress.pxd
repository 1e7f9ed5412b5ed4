from libc.stdint cimport int64_t

from mpiaio.engine.operation cimport Operation


cdef int64_t brief_time() noexcept
cdef bint advance() except -1
cdef bint poll_briefly(Operation operation) except -1
cdef bint poll_while_busy(Operation operation) except -1
cpdef wait(Operation operation)
cpdef wait_or_retract(Operation operation)
cpdef bint poll() except -1
