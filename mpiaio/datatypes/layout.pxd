cimport cython
from libc.stdint cimport int64_t

from mpiaio.core cimport api as core


@cython.final
@cython.no_gc
cdef class Layout:
    cdef readonly int64_t size, extent, start, low, high
    cdef readonly bint is_run
    cdef readonly tuple children
    cdef readonly bytes displacements, ends
    cdef core.Layout node  # the same, for the core

    cpdef int64_t displacement_of(self, int64_t offset) except? -1
