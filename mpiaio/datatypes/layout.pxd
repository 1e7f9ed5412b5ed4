from libc.stdint cimport int64_t

cimport cython


@cython.final
cdef class Layout:
    cdef readonly int64_t size, extent, start, low, high
    cdef readonly bint is_run
    cdef readonly tuple children
    cdef readonly bytes displacements, ends

    cdef void pack(self, char* origin, int64_t offset, char* out, int64_t size) noexcept
    cdef void unpack(self, char* origin, int64_t offset, const char* data, int64_t size) noexcept
    cpdef int64_t displacement_of(self, int64_t offset) except? -1
