"""Buffer arguments as streams of packed bytes."""

cdef dict options_set = vars(rc)  # faster than its attributes


cdef inline bint checks_are_off() except -1:
    return len(options_set) and not options_set.get("check_types", True)


@cython.final
cdef class CommittedType:
    cdef readonly Typerep typerep
    cdef readonly uint32_t signature
    cdef object handle  # a Datatype
    cdef uint64_t in_bytes, in_own_array  # the contents of such items in either kind of memory
    cdef list reductions  # those of the predefined operations, by the low bits of their handles

    def __init__(self, Typerep typerep not None, uint32_t signature, datatype):
        self.typerep, self.signature, self.handle = typerep, signature, datatype
        self.in_bytes = contents_of(0, signature)
        self.in_own_array = contents_of(signature, signature)

    @property
    def datatype(self):
        return callbacks.byte_datatype() if self is byte_type else self.handle


cdef CommittedType byte_type = CommittedType(Typerep(1, 1, 0, 0, 1), 0, None)


@cython.no_gc
@cython.freelist(64)
cdef class BufferDescriptor:
    cdef char* base
    cdef readonly int64_t nbytes
    cdef readonly int64_t count
    cdef readonly bint dense  # the packed bytes are the memory at `base`, for direct use
    cdef readonly uint32_t signature
    # See core/contents.h; what is made from a descriptor inherits it.
    cdef readonly uint64_t contents
    cdef readonly object owner
    cdef readonly object committed  # a CommittedType
    cdef bint exceeds_cache  # it is, or is part of, a buffer too large for the caches
    cdef char* origin  # the address from which the item's displacements count
    cdef readonly tuple shape  # of the array, if `contents` has an order
    cdef int64_t array_nbytes  # the array's size, if `shape` is set

    cpdef wait_for_producer(self):
        cdef core.Buffer core_buffer = core_buffer_of(self)
        if core_buffer.device != NULL:
            device_array_of(&core_buffer).wait_for_producer()

    def __getbuffer__(self, Py_buffer* view, int flags):
        if not self.dense:
            raise BufferError("the buffer's bytes are not contiguous")
        PyBuffer_FillInfo(view, self, self.base, self.nbytes, False, flags)

    @property
    def datatype(self):
        return self.committed.datatype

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

    cpdef BufferDescriptor slice(self, int64_t first, int64_t count):
        cdef CommittedType committed = <CommittedType>self.committed
        if first < 0 or count < 0 or count > self.count - first:
            raise IndexError(f"{count} items from {first} are outside a buffer of {self.count}")
        if self.dense or type(self) is not BufferDescriptor:
            return byte_slice(self, first * committed.typerep.size, count, committed)
        cdef BufferDescriptor part = items_at(
            self.origin + first * committed.typerep.extent, count, committed, self.owner
        )
        part.contents = self.contents
        return part

    cdef uint64_t contents_of_block(self, int64_t nbytes) noexcept:
        """One rank's block in a collective has a shape of its own."""
        cdef int64_t[64] lengths
        if self.shape is None:
            return self.contents
        cdef int axes = long_axes_of(self.shape, lengths)
        cdef bint fortran = self.contents & FORTRAN_ORDER
        return with_order(self.contents, lengths, axes, fortran, self.array_nbytes, nbytes)

    cdef BufferDescriptor first_block(self, int64_t count):
        cdef BufferDescriptor part = self.slice(0, count)
        if self.shape is not None:
            mark_order(part, self.shape, self.contents & FORTRAN_ORDER, self.array_nbytes)
        return part

    def part(self, int64_t offset, int64_t nbytes):
        return self.retyped(offset, nbytes, byte_type)

    def retyped(self, int64_t offset, int64_t count, CommittedType committed not None):
        if offset < 0 or count < 0 or count * committed.typerep.size > self.nbytes - offset:
            raise IndexError(f"{count} items at byte {offset} are outside {self.nbytes} bytes")
        return byte_slice(self, offset, count, committed)

    cpdef BufferDescriptor scratch(self, int64_t count):
        cdef Block block = packed_block(count, <CommittedType>self.committed)
        block.contents = self.contents
        return block

    cpdef BufferDescriptor snapshot(self):
        cdef BufferDescriptor block = self.scratch(self.count)
        cdef core.Buffer core_buffer = core_buffer_of(self)
        core.buffer_read(&core_buffer, 0, block.base, self.nbytes)
        if not buffer_settle(&core_buffer):
            check_copies(&core_buffer)
        return block


cdef int long_axes_of(tuple shape, int64_t* lengths) noexcept:
    """List the lengths above 1, and count them. An array with over 64 could not be addressed."""
    cdef int axes = 0
    for length in shape:
        if axes < 64 and <int64_t>length > 1:
            lengths[axes] = length
            axes += 1
    return axes


cdef void mark_order(BufferDescriptor desc, tuple shape, bint fortran, int64_t nbytes) noexcept:
    """Add an array's order and shape to the contents of a descriptor that lies in it.

    With a datatype that has gaps, the program chooses the order itself, perhaps to transpose.
    """
    cdef Typerep typerep = (<CommittedType>desc.committed).typerep
    cdef int64_t[64] lengths
    if len(shape) < 2 or not (nbytes and typerep.is_run and typerep.size == typerep.extent):
        return
    cdef int axes = long_axes_of(shape, lengths)
    desc.contents = with_order(desc.contents, lengths, axes, fortran, nbytes, desc.nbytes)
    if desc.contents & ORDERS:
        desc.shape, desc.array_nbytes = shape, nbytes


def decode_contents(uint64_t contents):
    return contents & 0xFF, contents >> 8 & 0xFF, bool(contents & FORTRAN_ORDER)


def find_clash(uint64_t one, uint64_t other):
    if elements_clash(one, other):
        return "elements"
    return "orders" if orders_clash(one, other) else None


@cython.overflowcheck(True)
cdef inline int describe(
    BufferDescriptor desc, int64_t count, CommittedType committed, object owner
) except -1:
    desc.count = count
    desc.nbytes = count * committed.typerep.size
    desc.exceeds_cache = desc.nbytes >= core.BEYOND_CACHE
    desc.committed = committed
    desc.signature = committed.signature
    desc.contents = committed.in_bytes
    desc.owner = owner
    return 0


cdef BufferDescriptor laid_out(char* origin, int64_t count, CommittedType committed, object owner):
    cdef BufferDescriptor desc = BufferDescriptor.__new__(BufferDescriptor)
    cdef Typerep typerep = committed.typerep
    describe(desc, count, committed, owner)
    desc.origin = origin
    desc.base = origin + typerep.start
    desc.dense = count == 0 or typerep.is_run and (
        typerep.size == typerep.extent or count == 1 or typerep.size == 0
    )
    return desc


cdef inline BufferDescriptor items_at(char* origin, int64_t count, CommittedType committed, owner):
    """`laid_out`, for memory that may be a GPU's."""
    cdef BufferDescriptor desc = laid_out(origin, count, committed, owner)
    if type(owner) is DeviceArray:
        desc.dense = desc.nbytes == 0
    return desc


def desc_at(address, int64_t count, CommittedType committed not None, owner):
    return items_at(<char*><int64_t>address, count, committed, owner)


@cython.no_gc
cdef class Block(BufferDescriptor):
    cdef core.Storage* storage

    def __init__(self, int64_t nbytes):
        allocate(self, nbytes, byte_type)

    def __dealloc__(self):
        core.storage_release(self.storage)


cdef int allocate(Block block, int64_t count, CommittedType committed) except -1:
    describe(block, count, committed, None)
    block.storage = core.storage_new(block.nbytes)
    if block.storage == NULL:
        raise MemoryError(f"cannot allocate {block.nbytes} bytes")
    block.base, block.dense = block.storage.bytes, True
    return 0


cpdef Block packed_block(int64_t count, CommittedType committed):
    cdef Block block = Block.__new__(Block)
    allocate(block, count, committed)
    return block


cdef Block block_in(core.Storage* storage):
    """Shares memory that the core has allocated."""
    cdef Block block = Block.__new__(Block)
    describe(block, storage.nbytes, byte_type, None)
    block.storage = core.storage_retain(storage)
    block.base, block.dense = storage.bytes, True
    return block


@cython.no_gc
cdef class Indirect(BufferDescriptor):
    """Bytes that are neither dense nor whole items: `core_buffer` says where they are."""

    cdef core.Buffer core_buffer

cdef BufferDescriptor desc_over(const core.Buffer* core_buffer, object owner):
    """The bytes of one of the core's descriptors."""
    cdef BufferDescriptor desc
    if core.buffer_is_dense(core_buffer):
        desc = laid_out(core_buffer.base, core_buffer.nbytes, byte_type, owner)
    else:
        desc = Indirect.__new__(Indirect)
        describe(desc, core_buffer.nbytes, byte_type, owner)
        (<Indirect>desc).core_buffer = core_buffer[0]
    desc.contents = core_buffer.contents
    return desc


@cython.no_gc
@cython.final
cdef class Slice(Indirect):
    """A range of the packed bytes of the descriptor that is its owner."""

    cdef readonly int64_t skipped


cdef BufferDescriptor byte_slice(
    BufferDescriptor whole, int64_t offset, int64_t count, CommittedType committed
):
    cdef BufferDescriptor desc
    cdef core.Buffer core_buffer
    if whole.dense or count == 0:
        desc = BufferDescriptor.__new__(BufferDescriptor)
        describe(desc, count, committed, whole)
        desc.base, desc.dense = whole.base + offset, True
    else:
        desc, core_buffer = Slice.__new__(Slice), core_buffer_of(whole)
        describe(desc, count, committed, whole)
        (<Slice>desc).skipped = offset
        (<Slice>desc).core_buffer = core.buffer_slice(&core_buffer, offset, desc.nbytes)
    desc.exceeds_cache, desc.contents = whole.exceeds_cache, whole.contents
    return desc


@cython.no_gc
@cython.final
cdef class Swapped(Indirect):
    cdef readonly int width
    cdef public bint labelled

    def __init__(self, BufferDescriptor inner not None, int width):
        describe(self, inner.count, <CommittedType>inner.committed, inner)
        self.contents, self.shape = inner.contents, inner.shape
        self.array_nbytes = inner.array_nbytes
        self.core_buffer = core_buffer_of(inner)
        self.width = self.core_buffer.swap_width = width


@cython.no_gc
@cython.final
cdef class Joined(Indirect):
    """The dense descriptors in the list that is its owner, one after another."""

    cdef core.Chain chain

    def __dealloc__(self):
        PyMem_Free(self.chain.parts)


def joined_desc(parts):
    cdef list descs = [bytes_desc(part) for part in parts]
    cdef Joined joined = Joined.__new__(Joined)
    cdef BufferDescriptor desc
    cdef int64_t end = 0
    joined.chain.parts = <core.ChainPart*>PyMem_Malloc(len(descs) * sizeof(core.ChainPart))
    if joined.chain.parts == NULL:
        raise MemoryError
    for desc in descs:
        end += desc.nbytes
        joined.chain.parts[joined.chain.count] = core.ChainPart(desc.base, end)
        joined.chain.count += 1
    describe(joined, end, byte_type, descs)
    joined.core_buffer.nbytes, joined.core_buffer.chain = end, &joined.chain
    return joined


cpdef bint may_overlap(BufferDescriptor one, BufferDescriptor other) noexcept:
    cdef core.Buffer first = core_buffer_of(one), second = core_buffer_of(other)
    return core.buffers_may_overlap(&first, &second)


cpdef copy(BufferDescriptor source, BufferDescriptor target):
    if source is None or target is None:
        raise TypeError("cannot copy from or to None")
    if source.nbytes > target.nbytes:
        raise ValueError(f"{source.nbytes} bytes do not fit in {target.nbytes}")
    cdef core.Buffer first = core_buffer_of(source), second = core_buffer_of(target)
    if not core.buffer_copy(&first, &second):
        check_copies(&first)
        check_copies(&second)
        raise MemoryError(f"cannot allocate {source.nbytes} bytes")


cpdef BufferDescriptor bytes_desc(object data):
    if type(data) is bytes:
        return laid_out(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), byte_type, data)
    owner = PyMemoryView_FromObject(data)  # holds the export, so that nobody resizes it
    cdef Py_buffer* view = PyMemoryView_GET_BUFFER(owner)
    if not PyBuffer_IsContiguous(view, b"A"):
        raise BufferError(f"this {type(data).__name__} is not contiguous")
    return laid_out(<char*>view.buf, view.len, byte_type, owner)


cdef inline core.Buffer core_buffer_of(BufferDescriptor desc) noexcept:
    """For the core. It is valid while the descriptor lives."""
    cdef core.Buffer core_buffer = core.Buffer(
        desc.base, desc.nbytes, desc.contents, NULL, NULL, NULL, 0, 0, desc.exceeds_cache, False
    )
    if desc.dense:
        return core_buffer
    if type(desc) is BufferDescriptor:
        core_buffer.base, core_buffer.typerep = desc.origin, &(
            <CommittedType>desc.committed
        ).typerep.node
        if type(desc.owner) is DeviceArray:
            core_buffer.device = &(<DeviceArray>desc.owner).record
    else:
        core_buffer = (<Indirect>desc).core_buffer
        core_buffer.contents = desc.contents
    return core_buffer
