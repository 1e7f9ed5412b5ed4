from mpiaio.engine.operation cimport Operation


cdef bint poll_briefly(Operation operation) except -1
cdef void name_waiting_call(const char* name) noexcept
cpdef wait(Operation operation)
cpdef wait_or_retract(Operation operation)
cpdef bint poll() except -1
cpdef bint give_way() noexcept
cpdef listen(bint start)
cpdef bint acknowledge() except -1
