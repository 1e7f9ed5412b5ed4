from mpiaio.core cimport api as core


cdef object error_of(const core.Failure* failure)
cdef object take_error(core.Failure* failure)
cdef core.Failure* failure_of(error) except NULL
