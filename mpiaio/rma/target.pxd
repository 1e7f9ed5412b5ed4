from libc.stdint cimport int64_t, intptr_t

from mpiaio.datatypes.kernels cimport Kernel, Reduction
from mpiaio.datatypes.region cimport Region
from mpiaio.rma.control cimport Control


cdef class Target:
    cdef readonly int rank
    cdef readonly intptr_t base
    cdef readonly int64_t size, disp_unit
    cdef readonly object owner
    cdef readonly Control control
    cdef public object elements
    cdef public bint locked, started

    cpdef Region fit(self, Region place)
    cpdef put(self, Region data, Region place)
    cpdef get(self, Region place, Region result)
    cpdef update(self, Region operand, Region place, Region result, Reduction reduction)
    cpdef swap(self, Region operand, Region expected, Region place, Region result)
    cpdef flush(self, bint local)

    cdef int update_piece(
        self, Kernel kernel, Region place, int64_t offset, char* operand, char* old, int64_t size,
        int64_t unit,
    ) except -1
    cdef void update_run(
        self, Kernel kernel, char* at, char* operand, char* old, int64_t size, int64_t unit
    ) noexcept
