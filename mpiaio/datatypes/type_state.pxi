"""What the handles of a datatype share, and the methods of `Datatype` that must be quick."""


@cython.final
@cython.freelist(16)
cdef class TypeContents:
    cdef readonly object combiner
    cdef readonly tuple arguments, inputs
    cdef readonly Py_ssize_t length

    def numbers(self, list positions):
        cdef list numbers = []
        cdef Py_ssize_t index
        for position in positions:
            value = self.length if position is None else self.arguments[position]
            if type(value) is bytes:
                numbers += [int64s_in(value)[index] for index in range(len(value) // 8)]
            else:
                numbers.append(value)
        return numbers

    def _replace(self, inputs):
        return new_type_contents(self.combiner, self.arguments, tuple(inputs), self.length)


cdef TypeContents new_type_contents(combiner, tuple arguments, tuple inputs, Py_ssize_t length):
    cdef TypeContents contents = TypeContents.__new__(TypeContents)
    contents.combiner, contents.arguments, contents.inputs = combiner, arguments, inputs
    contents.length = length
    return contents


@cython.final
@cython.freelist(16)
cdef class TypeState:
    cdef readonly Typerep typerep
    cdef readonly int64_t lb, alignment
    cdef int64_t ub  # only while a constructor adds items
    cdef bint is_resized  # it or a part of it has bounds that the program set
    # Counts and parts alternate in one list, since many pairs would slow the garbage collector.
    cdef list flat_parts
    cdef list paired_parts
    cdef public object scalar, name, attributes
    cdef public TypeState element
    cdef public int64_t element_count, external_size
    cdef public uint32_t signature
    cdef readonly TypeContents contents
    cdef public bint is_committed, has_large_counts
    cdef CommittedType for_buffers
    cdef Py_ssize_t extra_handles  # that the program has to free, besides the first; -1 for none

    def __cinit__(self):
        self.flat_parts, self.name, self.alignment = [], "", 1

    def __init__(self, Typerep typerep not None, int64_t alignment=1):
        self.typerep, self.alignment = typerep, alignment

    cpdef CommittedType commit(self, private_handle):
        cdef CommittedType committed = CommittedType(self.typerep, self.signature, private_handle)
        with cython.critical_section(self):
            if self.for_buffers is None:
                self.for_buffers, self.is_committed = committed, True
            return self.for_buffers

    cpdef CommittedType committed_type(self):
        with cython.critical_section(self):
            if self.for_buffers is not None:
                return self.for_buffers
        if not self.is_committed:
            detail = "the datatype is not committed: call Commit() before using it on data"
            raise errors.MPIError(errors.ERR_TYPE, detail)
        return self.commit(callbacks.byte_datatype()._wrap(self))

    @property
    def committed(self):
        return self.committed_type() if self.is_committed else None

    @property
    def parts(self):
        with cython.critical_section(self):
            if self.paired_parts is None:
                self.paired_parts = list(zip(self.flat_parts[::2], self.flat_parts[1::2]))
            return self.paired_parts

    def add_handle(self):
        with cython.critical_section(self):
            self.extra_handles += 1

    def drop_handle(self):
        with cython.critical_section(self):
            if self.extra_handles > 0:
                self.extra_handles -= 1
                return False
            self.extra_handles = -1
            # Its private handle refers back to this state, which would then wait for a collection.
            _dropped, self.for_buffers = self.for_buffers, None
        if published_objects:
            withdraw_from_direct_calls(self)
        return True

    @cython.overflowcheck(True)
    cpdef add_part(self, int64_t count, TypeState part):
        if count == 0 or part.typerep.size == 0:
            return
        if len(part.flat_parts) == 2 and part.element is not part:
            count, part = count * <int64_t>part.flat_parts[0], part.flat_parts[1]
        self.element_count += count * part.element_count
        self.external_size += count * part.external_size
        if not self.flat_parts:
            self.signature, self.element = part.signature, part.element
        elif part is self.flat_parts[-1]:
            self.flat_parts[-2] += count
            return
        else:
            if part.signature != self.signature:
                self.signature = 0
            # Elementary types with one signature reduce alike.
            if self.element is not part.element and not (
                self.signature and is_elementary(self.element) and is_elementary(part.element)
            ):
                self.element = None
        self.flat_parts.append(count)
        self.flat_parts.append(part)


cdef inline bint is_elementary(TypeState state) noexcept:
    return state is not None and state.scalar is not None


@cython.no_gc_clear  # as its base
cdef class BaseDatatype(BoundHandle):
    def _derive(self, combiner, *arguments):
        return self._wrap(make_type(combiner, arguments, (live_state(self),)))

    def _move_packed(self, data, packed, position, bint unpacking, int swap_width):
        cdef CommittedType committed = (<TypeState>live_state(self)).committed_type()
        cdef Typerep typerep = committed.typerep
        cdef BufferDescriptor items = plain_memory_of(data, unpacking)
        if items is not None and 0 <= typerep.low < typerep.high <= typerep.extent:
            items = laid_out(items.base, items.nbytes // typerep.extent, committed, items)
        else:
            items = self._items_in(data, unpacking)
        cdef BufferDescriptor room = plain_memory_of(packed, not unpacking)
        position = PyNumber_Index(position)
        if room is not None and 0 <= position <= room.nbytes - items.nbytes:
            room = byte_slice(room, position, items.nbytes, byte_type)
        else:
            room = self._bytes_at(packed, not unpacking, position, items.nbytes)
        if swap_width > 1:
            move_big_endian(items, room, unpacking, swap_width)
        else:
            copy(room if unpacking else items, items if unpacking else room)
        return position + items.nbytes

    @property
    def size(self):
        """The number of bytes of data in one item, without its gaps."""
        return accessed_type(self).typerep.size

    @property
    def extent(self):
        """The distance in bytes from one item to the next."""
        return accessed_type(self).typerep.extent

    @property
    def lb(self):
        """The lower bound: the displacement at which an item counts as starting."""
        return accessed_type(self).lb


cdef move_big_endian(BufferDescriptor items, BufferDescriptor room, bint unpacking, int width):
    """Pack or unpack items whose numbers, of this width, are big-endian in `room`."""
    cdef BufferDescriptor native
    if type(items) is not Swapped or (<Swapped>items).width == width:
        items = items.owner if type(items) is Swapped else Swapped(items, width)
        copy(room if unpacking else items, items if unpacking else room)
    elif unpacking:  # the array is big-endian in another width, and a descriptor swaps only once
        native = items.scratch(items.count)
        copy(room, Swapped(native, width))
        copy(native, items)
    else:
        copy(Swapped(items.snapshot(), width), room)


cdef inline TypeState accessed_type(BaseDatatype datatype):
    try:
        return <TypeState>live_state(datatype)
    except MPI_ERROR_CLASS as error:
        raise hooks.accessor_failed(error, datatype)
