from libc.stdint cimport int64_t, uint32_t, uint64_t

cimport cython

from mpiaio.core cimport api as core
from mpiaio.datatypes.layout cimport Layout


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
    cdef readonly bint dense  # the packed bytes are the memory at `base`, for direct use
    cdef readonly uint32_t signature
    cdef readonly uint64_t contents  # see core/contents.h; what is made from a region inherits it
    cdef readonly object owner
    cdef readonly object item  # an Item
    cdef bint exceeds_cache  # it is, or is part of, a buffer too large for the caches
    cdef char* origin  # the address from which the item's displacements count
    cdef readonly tuple shape  # of the array, if `contents` has an order
    cdef int64_t array_nbytes  # likewise

    # `offset` counts packed bytes, and may fall inside an element.
    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept
    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept
    cpdef Region slice(self, int64_t first, int64_t count)
    cdef Region block(self, int64_t first, int64_t count)
    cpdef Region scratch(self, int64_t count)
    cpdef Region snapshot(self)


@cython.no_gc
cdef class Block(Region):
    cdef core.Storage* storage


@cython.no_gc
cdef class Indirect(Region):
    cdef core.Buffer descriptor


cdef Region laid_out(char* origin, int64_t count, Item item, object owner)
cdef int long_axes_of(tuple shape, int64_t* lengths) noexcept
cdef void mark_order(Region region, tuple shape, bint fortran, int64_t nbytes) noexcept
cpdef copy(Region source, Region target)
cpdef bint may_overlap(Region one, Region other) noexcept
cpdef Region bytes_region(object data)
cdef bint checks_are_off() except -1
cdef Block block_in(core.Storage* storage)
cdef Region region_over(const core.Buffer* descriptor, object owner)


cdef inline core.Buffer descriptor_of(Region region) noexcept:
    """For the core. It is valid while the region lives."""
    cdef core.Buffer descriptor = core.Buffer(
        region.base, region.nbytes, region.contents, NULL, NULL, 0, 0, region.exceeds_cache, False
    )
    if region.dense:
        return descriptor
    if type(region) is Region:
        descriptor.base, descriptor.layout = region.origin, &(<Item>region.item).layout.node
    else:
        descriptor = (<Indirect>region).descriptor
        descriptor.contents = region.contents
    return descriptor
