cdef int call_shielded(function, tuple arguments) except -1
