from libc.stdint cimport int32_t, uint32_t

from mpiaio.engine.operation cimport Operation


cdef class BaseStatus:
    # MPICH's `MPI_Status`, which `tomemory` exposes. The second field has the count's upper 31 bits
    # above the flag.
    cdef uint32_t _count_lo, _count_hi_and_cancelled
    cdef int32_t _source, _tag, _error


cdef BaseStatus new_status()
cpdef fill_status(BaseStatus status, Operation operation)
