"""Buffer arguments as streams of packed bytes."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo, PyBuffer_IsContiguous
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memmove
from posix.mman cimport MADV_HUGEPAGE, madvise

from mpiaio.datatypes.contents cimport (
    ARRAY_SHAPE_AT, BLOCK_SHAPE_AT, C_ORDER, FORTRAN_ORDER, contents_of, elements_clash,
    is_mislabelled, orders_clash, shape_hash,
)
from mpiaio.datatypes.layout cimport Layout
from mpiaio.datatypes.overlap cimport Bounds, Items, bounds_of, interleave

from mpiaio.callbacks import callbacks


cdef extern from "Python.h":
    PyObject** PySequence_Fast_ITEMS(object sequence)

cdef enum:
    STAGE_SIZE = 8192  # of the buffers on the stack through which two layouts meet
    PAGE_SIZE = 4096
    HUGE_BLOCK = 4 << 20
    BEYOND_CACHE = 8 << 20  # such a buffer's start would be evicted before its end is written


@cython.final
cdef class Item:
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
    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept:
        if self.dense:
            copy_bytes(out, self.base + offset, size)
        else:
            (<Item>self.item).layout.pack(self.origin, offset, out, size)

    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept:
        if not self.dense:
            (<Item>self.item).layout.unpack(self.origin, offset, data, size)
        elif self.vast and size >= PAGE_SIZE:
            stream_bytes(self.base + offset, data, size)
        else:
            copy_bytes(self.base + offset, data, size)

    cdef const char* contiguous(self, int64_t offset, int64_t size) noexcept:
        """Where these packed bytes lie as they are, or NULL."""
        return self.base + offset if self.dense else NULL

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
            part.shape, part.step = self.shape, self.step
            mark_block(part)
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


cdef inline Py_ssize_t slowest_axis(tuple shape, bint fortran) noexcept:
    """The first axis that is longer than 1, or in Fortran order the last."""
    cdef Py_ssize_t axis = len(shape) - 1 if fortran else 0
    while <int64_t>shape[axis] == 1:
        axis += -1 if fortran else 1
    return axis


cdef void mark_order(Region region, tuple shape, bint fortran, int64_t nbytes) noexcept:
    """Add an array's order and shape to the contents of a region that lies in it.

    With a datatype that has gaps, the program chooses the order itself, perhaps to transpose.
    """
    cdef Layout layout = (<Item>region.item).layout
    cdef uint64_t hashed = shape_hash(shape, -1, 0)
    if not (hashed and nbytes and region.contents >> 8):
        return
    if layout.is_run and layout.size == layout.extent:
        region.contents |= (FORTRAN_ORDER if fortran else C_ORDER) | hashed << ARRAY_SHAPE_AT
        region.shape = shape
        region.step = nbytes // <int64_t>shape[slowest_axis(shape, fortran)]
        mark_block(region)


cdef void mark_block(Region region) noexcept:
    cdef Py_ssize_t axis = slowest_axis(region.shape, region.contents & FORTRAN_ORDER)
    cdef int64_t length = region.nbytes // region.step
    region.contents &= (1ULL << BLOCK_SHAPE_AT) - 1
    if length and region.nbytes == length * region.step:
        region.contents |= shape_hash(region.shape, axis, length) << BLOCK_SHAPE_AT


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
    region.vast = region.nbytes >= BEYOND_CACHE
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
    def __init__(self, int64_t nbytes):
        allocate(self, nbytes, byte_item)

    def __dealloc__(self):
        PyMem_Free(self.origin)


cdef int allocate(Block block, int64_t count, Item item) except -1:
    describe(block, count, item, None)
    if block.nbytes >= 0:
        block.origin = <char*>PyMem_Malloc(<size_t>block.nbytes + 63)
    if block.origin == NULL:
        raise MemoryError(f"cannot allocate {block.nbytes} bytes")
    block.base = <char*>((<uintptr_t>block.origin + 63) & ~<uintptr_t>63)
    block.dense = True
    if block.nbytes >= HUGE_BLOCK:  # faulting in small pages would cost more than filling them
        madvise(<void*>(<uintptr_t>block.base & -PAGE_SIZE), block.nbytes, MADV_HUGEPAGE)
    return 0


cpdef Block packed_block(int64_t count, Item item):
    cdef Block block = Block.__new__(Block)
    allocate(block, count, item)
    return block


cdef Block new_block(int64_t nbytes):
    return packed_block(nbytes, byte_item)


@cython.no_gc
@cython.final
cdef class Window(Region):
    """A range of the packed bytes of the region that is its owner."""

    cdef readonly int64_t skipped

    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept:
        (<Region>self.owner).read(self.skipped + offset, out, size)

    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept:
        (<Region>self.owner).write(self.skipped + offset, data, size)


cdef Region window(Region whole, int64_t offset, int64_t count, Item item):
    cdef Region region
    if whole.dense or count == 0:
        region = Region.__new__(Region)
        region.base = whole.base + offset
        region.dense = True
    else:
        region = Window.__new__(Window)
        (<Window>region).skipped = offset
    describe(region, count, item, whole)
    region.vast, region.contents = whole.vast, whole.contents
    return region


@cython.no_gc
@cython.final
cdef class Swapped(Region):
    cdef readonly int width
    cdef public bint labelled

    def __init__(self, Region inner not None, int width):
        describe(self, inner.count, <Item>inner.item, inner)
        self.contents, self.shape, self.step = inner.contents, inner.shape, inner.step
        self.width = width

    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept:
        self.move(offset, out, size, False)

    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept:
        self.move(offset, <char*>data, size, True)

    cdef void move(self, int64_t offset, char* packed, int64_t size, bint writing) noexcept:
        # Widths are powers of two, so byte i trades places with byte i ^ (width - 1).
        cdef char[STAGE_SIZE] stage
        cdef Region inner = <Region>self.owner
        cdef int64_t mask = self.width - 1, taken, position, index
        while size > 0:
            taken = min(size, <int64_t>STAGE_SIZE) & ~mask
            position = offset
            if taken == 0 or offset & mask:
                taken, position = 1, offset ^ mask
            if not writing:
                inner.read(position, stage, taken)
            if taken == 1 and writing:
                stage[0] = packed[0]
            elif taken == 1:
                packed[0] = stage[0]
            elif writing:
                for index in range(taken):
                    stage[index ^ mask] = packed[index]
            else:
                for index in range(taken):
                    packed[index] = stage[index ^ mask]
            if writing:
                inner.write(position, stage, taken)
            offset, packed, size = offset + taken, packed + taken, size - taken


@cython.no_gc
@cython.final
cdef class Joined(Region):
    """The regions in the list that is its owner, one after another."""

    cdef Py_ssize_t current  # the part that was used last, since access is mostly in order
    cdef int64_t current_offset

    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept:
        self.move(offset, out, size, False)

    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept:
        self.move(offset, <char*>data, size, True)

    cdef const char* contiguous(self, int64_t offset, int64_t size) noexcept:
        cdef Region part = self.seek(offset)
        offset -= self.current_offset
        return part.contiguous(offset, size) if offset + size <= part.nbytes else NULL

    cdef Region seek(self, int64_t offset):
        """Make current the part that holds this byte."""
        cdef Region part
        if offset < self.current_offset:
            self.current = self.current_offset = 0
        while True:
            part = <Region>PySequence_Fast_ITEMS(self.owner)[self.current]
            if offset < self.current_offset + part.nbytes:
                return part
            self.current += 1
            self.current_offset += part.nbytes

    cdef void move(self, int64_t offset, char* packed, int64_t size, bint writing) noexcept:
        cdef Region part
        cdef int64_t taken
        while size > 0:
            part = self.seek(offset)
            taken = min(size, self.current_offset + part.nbytes - offset)
            if writing:
                part.write(offset - self.current_offset, packed, taken)
            else:
                part.read(offset - self.current_offset, packed, taken)
            offset, packed, size = offset + taken, packed + taken, size - taken


def joined_region(parts):
    cdef list regions = [part if isinstance(part, Region) else bytes_region(part) for part in parts]
    cdef Joined joined = Joined.__new__(Joined)
    describe(joined, sum([(<Region>part).nbytes for part in regions]), byte_item, regions)
    return joined


cdef inline Region in_memory(Region region):
    """The region that says where these bytes lie. For a Window, it has other bytes as well."""
    while type(region) is Window or type(region) is Swapped:
        region = <Region>region.owner
    return region


cdef inline Items items_of(Region region) noexcept:
    if region.dense:
        return Items(<void*>byte_item.layout, <int64_t>region.base, region.nbytes)
    return Items(<void*>(<Item>region.item).layout, <int64_t>region.origin, region.count)


cdef Bounds scattered_bounds(Region region) noexcept:
    return bounds_of(items_of(in_memory(region)))


cpdef bint may_overlap(Region one, Region other) noexcept:
    cdef Bounds first = bounds_in_memory(one), second = bounds_in_memory(other)
    if first.high <= second.low or second.high <= first.low or not (one.nbytes and other.nbytes):
        return False
    cdef Items ours = items_of(in_memory(one)), theirs = items_of(in_memory(other))
    return not (interleave(ours, theirs) or interleave(theirs, ours))


cdef inline int64_t first_address(Region region) except? -1:
    """Of the first packed byte."""
    cdef int64_t offset = 0
    while type(region) is Window or type(region) is Swapped:
        offset += (<Window>region).skipped if type(region) is Window else 0
        region = <Region>region.owner
    if region.dense:
        return <int64_t>region.base + offset
    return <int64_t>region.origin + (<Item>region.item).layout.displacement_of(offset)


cdef bint surely_overlaps(Region one, int64_t nbytes, Region other) noexcept:
    """Whether `other` plainly shares a byte with the first `nbytes` of `one`."""
    if not (nbytes and other.nbytes):
        return False
    if one.dense and other.dense:
        return one.base < other.base + other.nbytes and other.base < one.base + nbytes
    return first_address(one) == first_address(other)


cpdef copy(Region source, Region target):
    if source is None or target is None:
        raise TypeError("cannot copy from or to None")
    cdef char[STAGE_SIZE] stage
    cdef int64_t offset = 0, taken
    if source.nbytes > target.nbytes:
        raise ValueError(f"{source.nbytes} bytes do not fit in {target.nbytes}")
    if source.dense and target.dense and abs(<int64_t>(source.base - target.base)) < source.nbytes:
        memmove(target.base, source.base, source.nbytes)
    elif not (source.dense and target.dense) and may_overlap(source, target):
        source = source.snapshot()
        target.write(0, source.base, source.nbytes)
    elif source.dense:
        target.write(0, source.base, source.nbytes)
    elif target.dense:
        source.read(0, target.base, source.nbytes)
    else:
        while offset < source.nbytes:
            taken = min(source.nbytes - offset, <int64_t>STAGE_SIZE)
            source.read(offset, stage, taken)
            target.write(offset, stage, taken)
            offset += taken


cpdef Region bytes_region(object data):
    if type(data) is bytes:
        return laid_out(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), byte_item, data)
    owner = PyMemoryView_FromObject(data)  # holds the export, so that nobody resizes it
    cdef Py_buffer* view = PyMemoryView_GET_BUFFER(owner)
    if not PyBuffer_IsContiguous(view, b"A"):
        raise BufferError(f"this {type(data).__name__} is not contiguous")
    return laid_out(<char*>view.buf, view.len, byte_item, owner)
