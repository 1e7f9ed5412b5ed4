from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef extern from "<pthread.h>":
    ctypedef struct pthread_mutex_t:
        pass


cdef struct Entry:
    uint64_t ticket
    int32_t agent
    uint8_t exclusive
    uint8_t state


cdef struct Header:
    pthread_mutex_t mutex
    uint64_t tickets


cdef class Control:
    cdef Header* header
    cdef Entry* entries  # one for each origin
    cdef int ranks
    cdef object owner
    cdef readonly bint shared  # other processes map it

    cdef void enter(self) noexcept
    cdef void leave(self) noexcept
    cdef int judge(self, int origin) noexcept
    cdef int add_decided(self, list agents) except -1
