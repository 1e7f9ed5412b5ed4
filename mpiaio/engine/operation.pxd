cimport cython
from libc.stdint cimport int64_t

from mpiaio.core cimport api as core


cdef class Operation:
    cdef readonly bint done  # the core's waits watch this word
    cdef public object error
    cdef public int source, tag
    cdef public int64_t nbytes
    cdef public bint cancelled, gives_status
    cdef public object decode
    cdef object value
    cdef readonly bint consumed  # its result was read, so it can no longer be retracted
    cdef readonly int sleepers  # threads that sleep in a wait for it
    cdef Operation parent  # the first listener, which needs no list
    cdef list listeners  # operations to resume, and observers to call
    cdef Operation next_finished  # see `announce`
    cdef object __weakref__

    cdef int handle_event(self) except -1
    cdef int resume(self, Operation child) except -1
    cdef int consume(self) except -1
    cdef int reserve_buffer(self) except -1
    cpdef release_buffer(self)
    cdef int expedite(self) except -1
    cdef int make_listeners(self) except -1
    cdef int report_to(self, Operation parent) except -1
    cdef int stop_reporting_to(self, Operation parent) except -1
    cdef bint set_done(self, value, error) except -1
    cdef int announce(self) except -1
    cdef int tell_listeners(self) except -1
    cdef int decode_value(self) except -1
    cpdef finish(self, value=*)
    cpdef fail(self, error)
    cpdef notify(self, callback)
    cpdef forget(self, callback)
    cpdef result(self)
    cpdef cancel(self)
    cpdef bint retract(self) except -1


@cython.no_gc_clear
cdef class CoreOperation(Operation):
    cdef core.Request* request
    cdef bint adopted  # the engine holds a reference, which it gives up with its event

    cdef int adopt(self, core.Request* request) except -1
    cdef int collect(self) except -1
    cdef object conclude(self, core.Request* request)
    cdef int perform_task(self) except -1
    cdef int release_request(self) except -1


cdef Operation DONE
cdef core.Engine* engine

cdef bint dispatch(bint waiting) except -1
cdef void dispatch_later() noexcept
cdef void* enter_own_call(Operation operation) noexcept
cdef void leave_own_call(void* outer) noexcept
cdef bint may_run_python(Operation operation) noexcept
cdef int hand_over(function, argument) except -1
cdef bint control_thread_has_steps() noexcept
