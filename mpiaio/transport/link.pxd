from mpiaio.core cimport api as core


cdef class Link:
    cdef core.Link* link  # NULL once it is closed
    cdef core.Engine* engine  # while it is attached
    cdef int attached_in  # the process


cdef core.Engine* new_engine() except NULL
