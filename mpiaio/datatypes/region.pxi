"""Buffer arguments as streams of packed bytes."""

cdef dict options_set = vars(rc)  # faster than its attributes


cdef bint checks_are_off() except -1:
    return not options_set.get("check_types", True)


@cython.final
cdef class Item:
    cdef readonly Layout layout
    cdef readonly uint32_t signature
    cdef object handle  # a Datatype
    cdef uint64_t in_bytes, in_own_array  # the contents of such items in either kind of memory

    def __init__(self, Layout layout not None, uint32_t signature, datatype):
        self.layout, self.signature, self.handle = layout, signature, datatype
        self.in_bytes = contents_of(0, signature)
        self.in_own_array = contents_of(signature, signature)

    @property
    def datatype(self):
        return callbacks.byte_datatype() if self is byte_item else self.handle


cdef Item byte_item = Item(Layout(1, 1, 0, 0, 1), 0, None)


@cython.no_gc
@cython.freelist(64)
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
    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept:
        cdef core.Buffer descriptor = descriptor_of(self)
        core.buffer_read(&descriptor, offset, out, size)

    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept:
        cdef core.Buffer descriptor = descriptor_of(self)
        core.buffer_write(&descriptor, offset, data, size)

    def __getbuffer__(self, Py_buffer* view, int flags):
        if not self.dense:
            raise BufferError("the region's bytes are not contiguous")
        PyBuffer_FillInfo(view, self, self.base, self.nbytes, False, flags)

    @property
    def datatype(self):
        return self.item.datatype

    @property
    def address(self):
        return <uintptr_t>self.base

    @property
    def mislabelled(self):
        return is_mislabelled(self.contents)

    @property
    def fortran(self):
        return self.contents & FORTRAN_ORDER != 0

    def mark(self, uint32_t held, tuple shape, bint fortran, int64_t nbytes):
        self.contents = contents_of(held, self.signature)
        mark_order(self, shape, fortran, nbytes)

    cpdef Region slice(self, int64_t first, int64_t count):
        cdef Item item = <Item>self.item
        if first < 0 or count < 0 or count > self.count - first:
            raise IndexError(f"{count} items from {first} are outside a region of {self.count}")
        if self.dense or type(self) is not Region:
            return window(self, first * item.layout.size, count, item)
        cdef Region part = laid_out(
            self.origin + first * item.layout.extent, count, item, self.owner
        )
        part.contents = self.contents
        return part

    cdef Region block(self, int64_t first, int64_t count):
        """A slice that is one rank's block in a collective, and so has a shape of its own."""
        cdef Region part = self.slice(first, count)
        if self.shape is not None:
            mark_order(part, self.shape, self.contents & FORTRAN_ORDER, self.array_nbytes)
        return part

    def part(self, int64_t offset, int64_t nbytes):
        return self.retyped(offset, nbytes, byte_item)

    def retyped(self, int64_t offset, int64_t count, Item item not None):
        if offset < 0 or count < 0 or count * item.layout.size > self.nbytes - offset:
            raise IndexError(f"{count} items at byte {offset} are outside {self.nbytes} bytes")
        return window(self, offset, count, item)

    cpdef Region scratch(self, int64_t count):
        cdef Block block = packed_block(count, <Item>self.item)
        block.contents = self.contents
        return block

    cpdef Region snapshot(self):
        cdef Region block = self.scratch(self.count)
        self.read(0, block.base, self.nbytes)
        return block


cdef int long_axes_of(tuple shape, int64_t* lengths) noexcept:
    """List the lengths above 1, and count them. An array with over 64 could not be addressed."""
    cdef int axes = 0
    for length in shape:
        if axes < 64 and <int64_t>length > 1:
            lengths[axes] = length
            axes += 1
    return axes


cdef void mark_order(Region region, tuple shape, bint fortran, int64_t nbytes) noexcept:
    """Add an array's order and shape to the contents of a region that lies in it.

    With a datatype that has gaps, the program chooses the order itself, perhaps to transpose.
    """
    cdef Layout layout = (<Item>region.item).layout
    cdef int64_t[64] lengths
    if len(shape) < 2 or not (nbytes and layout.is_run and layout.size == layout.extent):
        return
    cdef int axes = long_axes_of(shape, lengths)
    region.contents = with_order(region.contents, lengths, axes, fortran, nbytes, region.nbytes)
    if region.contents & ORDERS:
        region.shape, region.array_nbytes = shape, nbytes


def decode_contents(uint64_t contents):
    return contents & 0xFF, contents >> 8 & 0xFF, bool(contents & FORTRAN_ORDER)


def find_clash(uint64_t one, uint64_t other):
    if elements_clash(one, other):
        return "elements"
    return "orders" if orders_clash(one, other) else None


@cython.overflowcheck(True)
cdef inline int describe(Region region, int64_t count, Item item, object owner) except -1:
    region.count = count
    region.nbytes = count * item.layout.size
    region.exceeds_cache = region.nbytes >= core.BEYOND_CACHE
    region.item = item
    region.signature = item.signature
    region.contents = item.in_bytes
    region.owner = owner
    return 0


cdef Region laid_out(char* origin, int64_t count, Item item, object owner):
    cdef Region region = Region.__new__(Region)
    cdef Layout layout = item.layout
    describe(region, count, item, owner)
    region.origin = origin
    region.base = origin + layout.start
    region.dense = count == 0 or layout.is_run and (
        layout.size == layout.extent or count == 1 or layout.size == 0
    )
    return region


def region_at(address, int64_t count, Item item not None, owner):
    return laid_out(<char*><int64_t>address, count, item, owner)


@cython.no_gc
cdef class Block(Region):
    cdef core.Storage* storage

    def __init__(self, int64_t nbytes):
        allocate(self, nbytes, byte_item)

    def __dealloc__(self):
        core.storage_release(self.storage)


cdef int allocate(Block block, int64_t count, Item item) except -1:
    describe(block, count, item, None)
    block.storage = core.storage_new(block.nbytes)
    if block.storage == NULL:
        raise MemoryError(f"cannot allocate {block.nbytes} bytes")
    block.base, block.dense = block.storage.bytes, True
    return 0


cpdef Block packed_block(int64_t count, Item item):
    cdef Block block = Block.__new__(Block)
    allocate(block, count, item)
    return block


cdef Block block_in(core.Storage* storage):
    """Shares memory that the core has allocated."""
    cdef Block block = Block.__new__(Block)
    describe(block, storage.nbytes, byte_item, None)
    block.storage = core.storage_retain(storage)
    block.base, block.dense = storage.bytes, True
    return block


@cython.no_gc
cdef class Indirect(Region):
    """A region that is neither dense nor whole items. Its descriptor says where its bytes are."""

    cdef core.Buffer descriptor

cdef Region region_over(const core.Buffer* descriptor, object owner):
    """The bytes of one of the core's descriptors."""
    cdef Region region
    if core.buffer_is_dense(descriptor):
        region = laid_out(descriptor.base, descriptor.nbytes, byte_item, owner)
    else:
        region = Indirect.__new__(Indirect)
        describe(region, descriptor.nbytes, byte_item, owner)
        (<Indirect>region).descriptor = descriptor[0]
    region.contents = descriptor.contents
    return region


@cython.no_gc
@cython.final
cdef class Window(Indirect):
    """A range of the packed bytes of the region that is its owner."""

    cdef readonly int64_t skipped


cdef Region window(Region whole, int64_t offset, int64_t count, Item item):
    cdef Region region
    cdef core.Buffer descriptor
    if whole.dense or count == 0:
        region = Region.__new__(Region)
        describe(region, count, item, whole)
        region.base, region.dense = whole.base + offset, True
    else:
        region, descriptor = Window.__new__(Window), descriptor_of(whole)
        describe(region, count, item, whole)
        (<Window>region).skipped = offset
        (<Window>region).descriptor = core.buffer_slice(&descriptor, offset, region.nbytes)
    region.exceeds_cache, region.contents = whole.exceeds_cache, whole.contents
    return region


@cython.no_gc
@cython.final
cdef class Swapped(Indirect):
    cdef readonly int width
    cdef public bint labelled

    def __init__(self, Region inner not None, int width):
        describe(self, inner.count, <Item>inner.item, inner)
        self.contents, self.shape = inner.contents, inner.shape
        self.array_nbytes = inner.array_nbytes
        self.descriptor = descriptor_of(inner)
        self.width = self.descriptor.swap_width = width


@cython.no_gc
@cython.final
cdef class Joined(Indirect):
    """The dense regions in the list that is its owner, one after another."""

    cdef core.Chain chain

    def __dealloc__(self):
        PyMem_Free(self.chain.parts)


def joined_region(parts):
    cdef list regions = [bytes_region(part) for part in parts]
    cdef Joined joined = Joined.__new__(Joined)
    cdef Region region
    cdef int64_t end = 0
    joined.chain.parts = <core.ChainPart*>PyMem_Malloc(len(regions) * sizeof(core.ChainPart))
    if joined.chain.parts == NULL:
        raise MemoryError
    for region in regions:
        end += region.nbytes
        joined.chain.parts[joined.chain.count] = core.ChainPart(region.base, end)
        joined.chain.count += 1
    describe(joined, end, byte_item, regions)
    joined.descriptor.nbytes, joined.descriptor.chain = end, &joined.chain
    return joined


cpdef bint may_overlap(Region one, Region other) noexcept:
    cdef core.Buffer first = descriptor_of(one), second = descriptor_of(other)
    return core.buffers_may_overlap(&first, &second)


cpdef copy(Region source, Region target):
    if source is None or target is None:
        raise TypeError("cannot copy from or to None")
    if source.nbytes > target.nbytes:
        raise ValueError(f"{source.nbytes} bytes do not fit in {target.nbytes}")
    cdef core.Buffer first = descriptor_of(source), second = descriptor_of(target)
    if not core.buffer_copy(&first, &second):
        raise MemoryError(f"cannot allocate {source.nbytes} bytes")


cpdef Region bytes_region(object data):
    if type(data) is bytes:
        return laid_out(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), byte_item, data)
    owner = PyMemoryView_FromObject(data)  # holds the export, so that nobody resizes it
    cdef Py_buffer* view = PyMemoryView_GET_BUFFER(owner)
    if not PyBuffer_IsContiguous(view, b"A"):
        raise BufferError(f"this {type(data).__name__} is not contiguous")
    return laid_out(<char*>view.buf, view.len, byte_item, owner)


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
