from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

cimport cython

from mpiaio.datatypes.layout cimport Layout
from mpiaio.datatypes.overlap cimport Bounds


cdef extern from "mpiaio/datatypes/copying.h":
    bint is_slow_copy(uintptr_t to, uintptr_t source)
    void copy_bytes(char* to, const char* source, int64_t size)
    void stream_bytes(char* to, const char* source, int64_t size)


@cython.final
cdef class Item:
    cdef readonly Layout layout
    cdef readonly uint32_t signature
    cdef object handle  # a Datatype
    cdef uint64_t in_bytes, in_own_array  # the contents of such items in either kind of memory


@cython.no_gc
cdef class Region:
    cdef char* base
    cdef readonly int64_t nbytes
    cdef readonly int64_t count
    cdef readonly bint dense  # the packed bytes are the memory at `base`, so it may be used directly
    cdef readonly uint32_t signature
    cdef readonly uint64_t contents  # see contents.pxd; what is made from a region inherits it
    cdef readonly object owner
    cdef readonly object item  # an Item
    cdef bint vast  # it is, or is part of, a buffer too large for the caches
    cdef char* origin  # the address from which the item's displacements count
    cdef readonly tuple shape  # of the array, if `contents` has an order
    cdef int64_t step  # the bytes from one index of its slowest axis to the next

    # The engine calls these in its critical sections: they run no Python code and keep the GIL.
    # `offset` counts packed bytes, and may fall inside an element.
    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept
    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept
    cdef const char* contiguous(self, int64_t offset, int64_t size) noexcept
    cpdef Region slice(self, int64_t first, int64_t count)
    cdef Region block(self, int64_t first, int64_t count)
    cpdef Region scratch(self, int64_t count)
    cpdef Region snapshot(self)


@cython.no_gc
cdef class Block(Region):
    pass


cdef Region laid_out(char* origin, int64_t count, Item item, object owner)
cdef void mark_order(Region region, tuple shape, bint fortran, int64_t nbytes) noexcept
cpdef copy(Region source, Region target)
cdef Bounds scattered_bounds(Region region) noexcept
cpdef bint may_overlap(Region one, Region other) noexcept
cdef bint surely_overlaps(Region one, int64_t nbytes, Region other) noexcept
cpdef Region bytes_region(object data)
cdef Block new_block(int64_t nbytes)


cdef inline Bounds bounds_in_memory(Region region) noexcept:
    if region.dense:
        return Bounds(<int64_t>region.base, <int64_t>region.base + region.nbytes)
    return scattered_bounds(region)
