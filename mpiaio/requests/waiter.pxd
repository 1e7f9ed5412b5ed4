cimport cython

from mpiaio.engine.operation cimport Operation
from mpiaio.requests.ticket cimport Ticket


@cython.final
cdef class Waiter:
    cdef readonly object callback
    cdef object request, context, loop
    cdef object driver  # None if the request was done from the start
    cdef Ticket ticket
    cdef Operation operation

    cdef bint claim(self) except -1
    cdef on_loop(self, tuple call)


cpdef loop_of(Ticket ticket)
