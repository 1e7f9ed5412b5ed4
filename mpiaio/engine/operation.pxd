from libc.stdint cimport int64_t


cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()
    void PyObject_GC_UnTrack(void*)


cdef class Operation:
    cdef readonly bint done
    cdef public object error
    cdef public int source, tag
    cdef public int64_t nbytes
    cdef public bint cancelled, gives_status
    cdef public object decode
    cdef object value
    cdef readonly bint consumed  # its result was read, so it can no longer be retracted
    cdef bint needs_frame  # a frame that is not urgent would complete it
    cdef bint unattended, queued
    cdef Operation parent, next_ready
    cdef list callbacks
    cdef object __weakref__

    cdef int conclude(self) except -1
    cdef int resume(self, Operation child) except -1
    cdef int consume(self) except -1
    cdef void reserve_buffer(self) noexcept
    cpdef release_buffer(self)
    cdef int report_to(self, Operation parent) except -1
    cdef int stop_reporting_to(self, Operation parent) except -1
    cdef void leave_unattended(self) noexcept
    cdef void land(self) noexcept
    cdef int mark_done(self) except -1
    cdef int run_callbacks(self) except -1
    cdef int decode_value(self) except -1
    cpdef finish(self, value=*)
    cpdef fail(self, error)
    cpdef notify(self, callback)
    cpdef forget(self, callback)
    cpdef result(self)
    cpdef cancel(self)
    cpdef bint retract(self) except -1


cdef Operation DONE

cpdef bint is_settling() noexcept
cdef bint settle(bint waiting) except -1


cdef inline void hide_from_collector(Operation pending) noexcept:
    """For one that the engine holds until it is done: it cannot be garbage, and may be one of
    millions, which each full collection would visit."""
    PyObject_GC_UnTrack(<void*>pending)


# The GIL is the engine's lock. Between these two, no Python code may run, since it could hand
# the GIL over: so no collection, no exception object, and no last reference to a user's object
# is dropped. What completes there `land`s, and is settled afterwards.
cdef inline int enter_engine() noexcept:
    return PyGC_Disable()


cdef inline void leave_engine(int collecting) noexcept:
    if collecting:
        PyGC_Enable()
