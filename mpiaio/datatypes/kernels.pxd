from libc.stdint cimport int64_t

from mpiaio.core.api cimport Kernel
from mpiaio.datatypes.region cimport Region


cdef class Reduction:
    cdef Kernel kernel  # NULL for a user's operation
    cdef int kernel_number
    cdef readonly int64_t unit
    cdef readonly int code
    cdef readonly bint commutative

    cpdef apply(self, Region left, Region right, Region out)
