cdef class HandleBase:
    cdef public int _handle
    cdef unsigned _flags
