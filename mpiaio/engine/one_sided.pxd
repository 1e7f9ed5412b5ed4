cimport cython
from libc.stdint cimport int64_t

from mpiaio.core cimport api as core
from mpiaio.engine.channel cimport Channel
from mpiaio.engine.operation cimport CoreOperation, Operation


cdef class CoreWindow


@cython.no_gc_clear
cdef class WindowOperation(CoreOperation):
    cdef CoreWindow window
    cdef int rank
    cdef object buffers  # that an access uses


@cython.no_gc_clear
cdef class CoreWindow:
    cdef core.Window* window
    cdef readonly Channel channel
    cdef readonly int rank, size
    cdef list mapped  # what keeps the mapped parts and their control blocks alive
    cdef dict attached  # likewise for the arrays that are served, by address

    cdef int check_rank(self, int64_t rank) except -1
    cdef Operation follow(self, core.Request* request, int rank, object buffers)
    cdef Operation open_epoch(self, const core.LockTerms* terms)
    cpdef Operation flush_ranks(self, int first, int end, bint local)
