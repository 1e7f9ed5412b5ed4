"""The buffer arguments of C and Fortran: addresses, counts and the handles of datatypes.

Nothing is read or checked until a call asks for the items, because an argument that a rank has no
use for, such as the receive buffer of a gather away from its root, may hold anything.
"""

cdef enum:
    LOWEST_ADDRESS = 4096  # Linux maps nothing below

cdef intptr_t IN_PLACE_ADDRESS = constants.SPECIAL_ADDRESSES["IN_PLACE"]
cdef HandleTable type_handles = None
cdef dict compiled_meanings = {}


def set_compiled_meanings(HandleTable table not None, dict meanings not None):
    global type_handles, compiled_meanings
    type_handles, compiled_meanings = table, meanings


cdef TypeState type_with_handle(int64_t handle):
    # A pending operation gives the handle to a callback, though the program may have freed it.
    state = type_handles.find(handle, True)
    return <TypeState>compiled_meanings.get(state, state)


cdef inline int64_t integer_at(intptr_t address, int width, Py_ssize_t index) except? -1:
    if address == 0:
        raise errors.MPIError(errors.ERR_ARG, "an argument is a null pointer")
    return (<int64_t*>address)[index] if width == 8 else (<int32_t*>address)[index]


cdef CommittedType raw_type(int64_t handle, int64_t count):
    if count < 0:
        raise errors.MPIError(errors.ERR_COUNT, f"the count {count} is negative")
    cdef TypeState state = type_with_handle(handle)
    if state is type_handles.null:
        if count:
            raise errors.MPIError(errors.ERR_TYPE, "the datatype is null")
        return byte_type
    return state.committed_type()


cdef BufferDescriptor raw_items(intptr_t address, int64_t count, CommittedType committed):
    cdef int64_t nbytes = checked_product(count, committed.typerep.size)
    if nbytes and <uintptr_t>(address + committed.typerep.low) < LOWEST_ADDRESS:
        raise errors.MPIError(errors.ERR_BUFFER, f"the buffer of {count} items is a null pointer")
    cdef BufferDescriptor desc = laid_out(<char*>address, count, committed, None)
    desc.contents |= FROM_COMPILED_CODE
    return desc


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class RawBuffer:
    cdef intptr_t address
    cdef int64_t count, handle

    @property
    def datatype(self):
        return callbacks.byte_datatype()._wrap(type_with_handle(self.handle))

    cdef BufferDescriptor in_blocks(self, int64_t blocks):
        cdef CommittedType committed = raw_type(self.handle, self.count)
        return raw_items(self.address, checked_product(self.count, blocks), committed)


cpdef raw_buffer(intptr_t address, int64_t count, int64_t handle):
    if address == IN_PLACE_ADDRESS:
        return callbacks.in_place
    cdef RawBuffer raw = RawBuffer.__new__(RawBuffer)
    raw.address, raw.count, raw.handle = address, count, handle
    return raw


@cython.final
@cython.no_gc
cdef class RawBlocks:
    """The argument of a v-form or a w-form. Its counts and displacements are C arrays."""

    cdef intptr_t address, counts, displacements
    cdef int count_width, displacement_width
    cdef int64_t types  # a handle; or in a w-form, the address of one for each block
    cdef bint is_typed

    cdef BufferDescriptor block(self, Py_ssize_t index):
        cdef int64_t count = integer_at(self.counts, self.count_width, index)
        if count == 0:  # programs leave its displacement and its type unset
            return raw_items(0, 0, byte_type)
        cdef int64_t offset = integer_at(self.displacements, self.displacement_width, index)
        cdef int64_t handle = integer_at(self.types, 4, index) if self.is_typed else self.types
        cdef CommittedType committed = raw_type(handle, count)
        if not self.is_typed:
            offset = checked_product(offset, committed.typerep.extent)
        return raw_items(self.address + offset, count, committed)

    def nbytes(self, Py_ssize_t blocks):
        return sum([self.block(index).nbytes for index in range(blocks)])


def raw_blocks(
    intptr_t address, intptr_t counts, int count_width, intptr_t displacements,
    int displacement_width, int64_t types, bint is_typed,
):
    if address == IN_PLACE_ADDRESS:
        return callbacks.in_place
    cdef RawBlocks raw = RawBlocks.__new__(RawBlocks)
    raw.address, raw.counts, raw.displacements = address, counts, displacements
    raw.count_width, raw.displacement_width = count_width, displacement_width
    raw.types, raw.is_typed = types, is_typed
    return raw
