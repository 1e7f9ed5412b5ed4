cpdef asyncio_caller()
cdef variable_of(frame, str name)
