from libc.stdint cimport int32_t, int64_t

from mpiaio.engine.operation cimport Operation


cdef class BaseStatus:
    # `tomemory` exposes these five as one block, so they must stay together and in this order.
    cdef int64_t _count
    cdef int32_t _source, _tag, _error, _cancelled


cdef BaseStatus new_status()
cpdef fill_status(BaseStatus status, Operation operation)
