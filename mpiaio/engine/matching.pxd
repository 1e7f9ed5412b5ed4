from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t


cdef struct Queue


cdef struct Entry:
    Entry* previous
    Entry* next
    Queue* queue  # NULL while it is in none
    PyObject* owner
    uint64_t order


cdef struct Queue:
    Queue* chained
    Entry* first
    Entry* last
    uint64_t context
    int32_t source
    int32_t tag


cdef class Table:
    cdef Queue** buckets
    cdef Queue* spare
    cdef size_t mask, queues, wildcard_queues

    cdef Queue** locate(self, uint64_t context, int32_t source, int32_t tag) noexcept
    cdef int grow(self) except -1
    cdef int add(
        self, Entry* entry, object owner, uint64_t order, uint64_t context, int32_t source,
        int32_t tag,
    ) except -1
    cdef void remove(self, Entry* entry) noexcept
    cdef object first(self, uint64_t context, int32_t source, int32_t tag)
    cdef object first_accepting(self, uint64_t context, int32_t source, int32_t tag)
    cdef list owners(self)


cdef enum:
    ANY_RANK = -2  # constants.ANY_SOURCE
    ANY = -1  # constants.ANY_TAG
