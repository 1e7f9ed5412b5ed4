from libc.stdint cimport int64_t

from mpiaio.datatypes.region cimport Region

ctypedef void (*Kernel)(
    const char* left, const char* right, char* out, int64_t nbytes
) noexcept nogil


cdef class Reduction:
    cdef Kernel kernel  # on packed bytes of any alignment; NULL for a user's operation
    cdef readonly int64_t unit
    cdef readonly int code
    cdef readonly bint commutative

    cpdef apply(self, Region left, Region right, Region out)
    cpdef Region combining_region(self, Region operand, Region out, bint incoming_is_left)
