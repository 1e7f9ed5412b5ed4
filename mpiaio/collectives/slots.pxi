"""The slots of a collective call, filled from its buffer arguments."""


cpdef enum Layout:
    WHOLE
    REPEATED
    EQUAL
    VECTOR
    TYPED


cdef inline void fill_slot(core.Slot* slot, BufferDescriptor desc) noexcept:
    slot.buffer, slot.count = core_buffer_of(desc), desc.count
    slot.content, slot.deferred = <void*>desc, False


cdef object one_each(values, Py_ssize_t blocks, str what):
    """A tuple, since another thread could change a list."""
    if not is_listed(values):
        if len(values) == blocks and hasattr(values, "tolist"):
            values = values.tolist()
    if len(values) != blocks or len(values := tuple(values)) != blocks:
        raise ValueError(f"message: expecting {blocks} {what}, got {len(values)}")
    return values


cdef inline bint is_number(value) except -1:
    if type(value) is int or is_listed(value):
        return type(value) is int
    if is_ndarray(value):
        return (<PyArrayObject_fields*>value).nd == 0
    return not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


@cython.no_gc
cdef class Slots:
    """An array of the core's slots. The `content` of each is a descriptor that it lies in, or NULL.

    A block of a buffer is thus an offset and a size, and no object. The array holds a reference to
    each content.
    """

    cdef core.Slot* slots
    cdef Py_ssize_t count, room

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.count):
            Py_XDECREF(<PyObject*>self.slots[index].content)
        PyMem_Free(self.slots)

    @cython.final
    cdef int make_room(self, Py_ssize_t room) except -1:
        """Call this once, before any slot is added."""
        self.slots = <core.Slot*>PyMem_Malloc(room * sizeof(core.Slot))
        if self.slots == NULL:
            raise MemoryError
        self.room = room
        return 0

    @cython.final
    cdef core.Slot* add(self, BufferDescriptor desc) except NULL:
        if self.count == self.room:
            raise IndexError("the call has no more slots")
        cdef core.Slot* slot = &self.slots[self.count]
        self.count += 1
        if desc is None:
            memset(slot, 0, sizeof(core.Slot))
        else:
            Py_INCREF(desc)
            fill_slot(slot, desc)
            slot.storage = NULL
        return slot

    @cython.final
    cdef void fill(self, Py_ssize_t index, const core.Slot* like) noexcept:
        """Fill a slot that was added empty."""
        self.slots[index] = like[0]
        Py_XINCREF(<PyObject*>like.content)

    @cython.final
    cdef core.Slot* add_items(self, BufferDescriptor whole, int64_t at, int64_t count) except NULL:
        """Items that are known to lie within `whole`."""
        cdef core.Slot* slot = self.add(whole)
        cdef int64_t size = (<CommittedType>whole.committed).typerep.size
        slot.buffer, slot.count = core.buffer_slice(&slot.buffer, at * size, count * size), count
        return slot

    @cython.final
    cdef inline int add_block(self, BufferDescriptor whole, int64_t at, int64_t count) except -1:
        cdef core.Slot* slot = self.add_items(whole, at, count)
        slot.buffer.contents = whole.contents_of_block(slot.buffer.nbytes)
        return 0

    @cython.final
    cdef int add_blocks(self, Layout layout, spec, bint writable, Py_ssize_t blocks) except -1:
        """Add a slot for each block of an argument."""
        cdef BufferDescriptor whole
        cdef int64_t count
        cdef Py_ssize_t block
        if layout in (VECTOR, TYPED) and type(spec) is RawBlocks:
            for block in range(blocks):
                self.add((<RawBlocks>spec).block(block))
            return 0
        if layout == VECTOR:
            return self.add_vector(split_argument(spec, True), writable, blocks)
        if layout == TYPED:
            return self.add_typed(spec, writable, blocks)
        if layout == REPEATED:
            whole = desc_of(spec, writable)
            for block in range(blocks):
                self.add(whole)
            return 0
        whole = whole_blocks(spec, writable, blocks)
        count = blocks and whole.count // blocks
        for block in range(blocks):
            self.add_block(whole, block * count, count)
        return 0

    @cython.final
    cdef int add_vector(self, BufferArgument argument, bint writable, Py_ssize_t blocks) except -1:
        argument.find_memory(writable)
        cdef CommittedType committed = argument.type_of(
            argument.datatype, argument.count is None and argument.nbytes > 0
        )
        cdef tuple counts = None, starts = None
        cdef int64_t share = 0, longer = 0, stride = 0, start = 0, count = 0
        if argument.count is None:
            share = argument.items_from(0, committed)
            share, longer = share // max(blocks, 1), share % max(blocks, 1)
        elif is_number(argument.count):
            share = integer_of(argument.count)
        else:
            counts = one_each(argument.count, blocks, "counts")
        if argument.displacement is None:
            pass
        elif is_number(argument.displacement):
            stride = integer_of(argument.displacement)
        else:
            starts = one_each(argument.displacement, blocks, "displacements")

        # A block that is not among these items, or whose label needs a check, is placed by itself.
        cdef int64_t room = argument.room_from(0, committed)
        cdef BufferDescriptor whole = None if room < 0 else argument.place(0, room, committed)
        if whole is not None and argument.needs_check(whole):
            room = -1
        cdef list placed = None
        cdef Py_ssize_t block
        for block in range(blocks):
            if starts is not None:
                start = integer_of(starts[block])
            elif argument.displacement is not None:
                start = checked_product(block, stride)
            else:
                start += count  # the last block was placed, so this cannot overflow
            count = share + (block < longer) if counts is None else integer_of(counts[block])
            if 0 <= start <= room and 0 <= count <= room - start:
                self.add_block(whole, start, count)
                continue
            placed = placed or []
            offset = checked_product(start, committed.typerep.extent)
            placed.append(argument.place(offset, count, committed))
            self.add(placed[-1])
        return 0 if placed is None else argument.check_labels(placed)

    @cython.final
    cdef int add_typed(self, spec, bint writable, Py_ssize_t blocks) except -1:
        if not is_listed(spec):
            raise TypeError("message: expecting [buffer, counts, displacements, datatypes]")
        cdef BufferArgument argument = split_argument(
            (spec[0], None, None, spec[1]) if len(spec) == 2 else spec, False
        )
        if argument.count is None and argument.displacement is None:
            if argument.data is not None and argument.data is not callbacks.bottom:
                argument.count, argument.displacement = (1,) * blocks, (0,) * blocks
        if argument.count is None or argument.displacement is None:
            raise ValueError("message: expecting both counts and displacements")
        argument.find_memory(writable)
        cdef tuple counts = one_each(argument.count, blocks, "counts")
        cdef tuple offsets = one_each(argument.displacement, blocks, "displacements")
        cdef tuple datatypes = one_each(argument.datatype, blocks, "datatypes")
        cdef list placed = []
        cdef CommittedType committed
        cdef int64_t count
        cdef Py_ssize_t block
        for block in range(blocks):
            # An empty block's type is never used, and programs pass anything there.
            committed, datatype = untyped_bytes, datatypes[block]
            if count := integer_of(counts[block]):
                committed = argument.type_of(
                    datatype if is_datatype(datatype) else callbacks.as_datatype(datatype), False
                )
            placed.append(argument.place(integer_of(offsets[block]), count, committed))
            self.add(placed[-1])
        return argument.check_labels(placed)

    @cython.final
    cdef int wait_for_producers(self) except -1:
        """Once for each array on a GPU. The blocks of an argument lie in neighbouring slots."""
        cdef core.DeviceArray* last = NULL
        cdef Py_ssize_t index
        for index in range(self.count):
            if self.slots[index].buffer.device != NULL and self.slots[index].buffer.device != last:
                last = self.slots[index].buffer.device
                device_array_of(&self.slots[index].buffer).wait_for_producer()
        return 0

    @cython.final
    cdef inline int check_order(
        self, Py_ssize_t index, BufferDescriptor own, Py_ssize_t blocks
    ) except -1:
        """Check the array of which a slot is a block. `own` is the call's buffer of one block."""
        cdef core.Slot* slot = &self.slots[index]
        if slot.buffer.contents & FORTRAN_ORDER:
            block = (<BufferDescriptor>slot.content).first_block(slot.count)
            callbacks.check_fortran_blocks(block, own, blocks)
        return 0


def block_descs(Layout layout, spec, bint writable, Py_ssize_t blocks):
    cdef Slots each = Slots.__new__(Slots)
    cdef Py_ssize_t index
    each.make_room(blocks)
    each.add_blocks(layout, spec, writable, blocks)
    return [desc_over(&each.slots[index].buffer, each) for index in range(blocks)]
