from mpiaio.core cimport api as core


cdef list pending_in(core.Context* context)
