cimport cython

from mpiaio.core cimport api as core


@cython.final
cdef class Endpoint:
    cdef core.Peer* peer
    cdef readonly str job
    cdef readonly int rank
    cdef public str node
    cdef public object card
    cdef str last_trouble
    cdef readonly list links
    cdef object __weakref__
