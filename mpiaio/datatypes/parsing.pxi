"""The grammar of buffer arguments, and their memory where that is plain.

Plain memory is contiguous, and holds native numbers, records or bytes. Python describes any other
memory (exposure.py), places the items that may not lie within it, and words the errors of types.
"""


# These fields lie at the same offsets in NumPy 1 and 2, and reading them needs no import.
cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct PyArray_Descr:
        PyTypeObject* typeobj
        char code "type"
        char byteorder
        int type_num

    ctypedef struct PyArrayObject_fields:
        char* data
        int nd
        Py_ssize_t* dimensions
        PyArray_Descr* descr
        int flags

    enum:
        NPY_ARRAY_C_CONTIGUOUS
        NPY_ARRAY_F_CONTIGUOUS
        NPY_ARRAY_WRITEABLE
        NPY_OPPBYTE
        NPY_USERDEF

cdef extern from "Python.h":
    Py_ssize_t PySequence_Fast_GET_SIZE(object sequence)
    PyObject** PySequence_Fast_ITEMS(object sequence)
    bint PyType_IsSubtype(PyTypeObject*, PyTypeObject*)
    enum: PY_LITTLE_ENDIAN


cdef CommittedType untyped_bytes = None  # None until `load_buffer_formats` has run
cdef list type_of_code = [None] * 256
cdef dict type_of_name = {}  # for the codes of several letters
cdef PyTypeObject* ndarray_type = NULL


cdef int load_buffer_formats() except -1:
    """Threads may do this at the same time: they store the same objects, and the flag last."""
    global untyped_bytes
    untyped, items = callbacks.buffer_formats()
    for code, committed in items.items():
        if len(code) == 1:
            type_of_code[ord(code)] = <CommittedType?>committed
        else:
            type_of_name[code] = <CommittedType?>committed
    untyped_bytes = untyped
    return 0


cdef inline bint is_datatype(object value) noexcept:
    return isinstance(value, BaseDatatype)


cdef inline CommittedType committed_already(BaseDatatype datatype):
    """None for a type that is null or not committed, or has never been used on data."""
    cdef TypeState state
    with cython.critical_section(datatype):
        state = <TypeState>datatype.state
    with cython.critical_section(state):
        return state.for_buffers


cdef inline bint is_listed(spec) noexcept:
    return isinstance(spec, (list, tuple))


cdef bint is_ndarray(object data) noexcept:
    global ndarray_type
    cdef PyTypeObject* kind = Py_TYPE(data)
    while ndarray_type == NULL and kind != NULL:
        if strcmp(kind.tp_name, "numpy.ndarray") == 0:
            ndarray_type = kind
        kind = kind.tp_base
    return ndarray_type != NULL and PyType_IsSubtype(Py_TYPE(data), ndarray_type)


# ---- Plain memory, as a descriptor of all of it. These give None for any other. ----

cdef bint holds_plain_records(object data) except -1:
    """Whether an array has one axis of records or byte strings, which need a datatype."""
    cdef PyArrayObject_fields* array = <PyArrayObject_fields*>data
    dtype = <object>array.descr
    return array.descr.code in b"SV" and array.nd < 2 and dtype.isnative and not dtype.hasobject


cdef BufferDescriptor whole_array(object data, bint writable):
    cdef PyArrayObject_fields* array = <PyArrayObject_fields*>data
    cdef int64_t count = 1
    cdef int axis
    if (
        array.descr.byteorder == NPY_OPPBYTE
        or not array.flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS)
        or (writable and not array.flags & NPY_ARRAY_WRITEABLE)
    ):
        return None
    if array.descr.type_num < NPY_USERDEF:
        committed = type_of_code[<unsigned char>array.descr.code]
    elif (<object>array.descr.typeobj).__name__ == "bfloat16":
        committed = type_of_name["bf2"]
    else:  # another package's type, which may reuse a letter
        return None
    if committed is None:
        if not holds_plain_records(data):
            return None
        return laid_out(array.data, data.nbytes, byte_type, data)
    for axis in range(array.nd):
        count *= array.dimensions[axis]
    cdef BufferDescriptor desc = laid_out(array.data, count, <CommittedType>committed, data)
    desc.contents = (<CommittedType>committed).in_own_array
    if array.nd > 1:
        mark_order(desc, data.shape, not array.flags & NPY_ARRAY_C_CONTIGUOUS, desc.nbytes)
    return desc


cdef BufferDescriptor whole_view(object data, bint writable):
    try:
        owner = PyMemoryView_FromObject(data)
    except Exception:
        owner = None
    if owner is None:  # no format describes its type, as for JAX's bfloat16
        if has_dlpack(data) and is_host_device(data.__dlpack_device__()[0]):
            return whole_tensor(dlpack_array(data), writable)
        return None
    cdef Py_buffer* view = PyMemoryView_GET_BUFFER(owner)
    cdef const char* code = view.format
    if code[0] in b"@=" or (PY_LITTLE_ENDIAN and code[0] == b"<"):
        code += 1
    cdef CommittedType committed = <CommittedType>type_of_code[<unsigned char>code[0]]
    if view.format[0] == b"B":
        # NumPy's dates and durations export themselves as bytes.
        committed = None if strncmp(Py_TYPE(data).tp_name, "numpy.", 6) == 0 else untyped_bytes
    if code[0] and code[1]:
        committed = <CommittedType>type_of_name.get(code.decode()) if code[0] == b"Z" else None
    if committed is None or committed.typerep.size != view.itemsize or view.len == 0:
        return None
    if (writable and view.readonly) or not PyBuffer_IsContiguous(view, b"A"):
        return None
    cdef BufferDescriptor desc = laid_out(
        <char*>view.buf, view.len // view.itemsize, committed, owner
    )
    desc.contents = committed.in_own_array
    if view.ndim > 1:
        mark_order(desc, owner.shape, not PyBuffer_IsContiguous(view, b"C"), desc.nbytes)
    return desc


cdef BufferDescriptor whole_tensor(DLPackArray array, bint writable):
    if array is None or array.on_device or (writable and array.readonly):
        return None
    cdef CommittedType committed = <CommittedType>type_of_name.get(f"{array.kind}{array.itemsize}")
    fortran, contiguous, _ = arrangement_of(array.shape, array.strides, array.itemsize)
    if committed is None or not contiguous:
        return None
    cdef BufferDescriptor desc = laid_out(
        <char*>array.address, array.nbytes // array.itemsize, committed, array
    )
    desc.contents = committed.in_own_array
    mark_order(desc, array.shape, fortran, array.nbytes)
    return desc


cdef inline BufferDescriptor whole_buffer(object data, bint writable):
    """Its type is `byte_type` if the memory has none of its own."""
    if untyped_bytes is None:
        load_buffer_formats()
    if Py_TYPE(data) == ndarray_type or is_ndarray(data):
        return whole_array(data, writable)
    if type(data) is bytes and not writable:
        return laid_out(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), untyped_bytes, data)
    if type(data) is DLPackArray:
        return whole_tensor(<DLPackArray>data, writable)
    return whole_view(data, writable) if PyObject_CheckBuffer(data) else None


# ---- Arguments ----

@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class BufferArgument:
    """The four parts of an argument, of which any may be None, and the memory of the first."""

    cdef object data, count, displacement, datatype
    cdef bint writable
    cdef int64_t nbytes
    cdef BufferDescriptor whole  # if the memory is plain
    cdef object exposed  # an `Exposed`, once Python has been asked

    cdef int find_memory(self, bint writable) except -1:
        self.data = exported_once(self.data)
        self.writable, self.whole = writable, whole_buffer(self.data, writable)
        self.nbytes = self.in_python().nbytes if self.whole is None else self.whole.nbytes
        return 0

    cdef object in_python(self):
        if self.exposed is None:
            self.exposed = callbacks.expose_argument(self.data, self.writable)
        return self.exposed

    cdef CommittedType type_of(self, datatype, bint needs_extent):
        """The type of its items. With `needs_extent`, that must be positive."""
        cdef CommittedType committed = None
        if type(datatype) is str:
            datatype = callbacks.as_datatype(datatype)
        if is_datatype(datatype):
            committed = committed_already(<BaseDatatype>datatype)
        elif datatype is None and self.whole is not None and self.whole.committed is not byte_type:
            committed = <CommittedType>self.whole.committed
        if committed is None or (needs_extent and committed.typerep.extent <= 0):
            return callbacks.type_for(self.in_python(), datatype, needs_extent)
        return committed

    cdef int64_t items_from(self, int64_t offset, CommittedType committed) except -1:
        cdef int64_t nbytes = self.nbytes - offset, extent = committed.typerep.extent
        if nbytes and nbytes % extent:
            raise ValueError(
                f"message: cannot infer count, buffer length {nbytes} is not a multiple of "
                f"datatype extent {extent}"
            )
        return nbytes and nbytes // extent

    cdef int64_t room_from(self, int64_t offset, CommittedType committed) noexcept:
        """How many items surely lie within plain memory. -1 if only Python can tell."""
        cdef Typerep typerep = committed.typerep
        if self.whole is None or typerep.extent <= 0 or typerep.low < 0 or typerep.high < 0:
            return -1
        if not 0 <= offset <= self.nbytes - typerep.high:
            return 0
        return (self.nbytes - offset - typerep.high) // typerep.extent + 1

    cdef BufferDescriptor place(self, int64_t offset, int64_t count, CommittedType committed):
        cdef BufferDescriptor desc, whole = self.whole
        if not 0 <= count <= self.room_from(offset, committed):
            return self.in_python().place(offset, count, committed)
        desc = laid_out(whole.base + (offset if count else 0), count, committed, whole.owner)
        desc.contents = contents_of(whole.signature, desc.signature)
        if whole.shape is not None:
            mark_order(desc, whole.shape, whole.contents & FORTRAN_ORDER, whole.nbytes)
        return desc

    cdef bint needs_check(self, BufferDescriptor desc) noexcept:
        """Whether `check_labels` could object to a descriptor, or has to mark it."""
        if self.datatype is None:
            return False
        return self.whole is None or (desc.signature and is_mislabelled(desc.contents))

    cdef int check_labels(self, list descs) except -1:
        for desc in descs:
            if self.needs_check(<BufferDescriptor>desc):
                callbacks.check_labels(descs, self.in_python())
                break
        return 0


cdef BufferArgument split_argument(spec, bint has_lists):
    """`has_lists` is for a v-form, in which only a tuple pairs the counts with displacements."""
    cdef BufferArgument argument = BufferArgument.__new__(BufferArgument)
    cdef PyObject** parts
    cdef Py_ssize_t length
    if not is_listed(spec):
        if spec is None:
            raise TypeError("message: expecting a buffer, or a list that starts with one, not None")
        argument.data = spec
        return argument
    with cython.critical_section(spec):  # the list is the program's, and any thread may change it
        parts, length = PySequence_Fast_ITEMS(spec), PySequence_Fast_GET_SIZE(spec)
        if 2 <= length <= 4:
            argument.data, argument.count = <object>parts[0], <object>parts[1]
            if length > 2:
                argument.datatype = <object>parts[length - 1]
            if length == 4:
                argument.displacement = <object>parts[2]
                return argument
    if not 2 <= length <= 4:
        raise ValueError(f"message: expecting a list of 2 to 4 items, got {length}")
    count = argument.count
    if length == 2 and (is_datatype(count) or isinstance(count, str)):
        argument.count, argument.datatype = None, count
    elif isinstance(count, tuple) or (isinstance(count, list) and not has_lists):
        argument.count, argument.displacement = count
    return argument


cdef inline int64_t integer_of(value) except? -1:
    return value if type(value) is int else PyNumber_Index(value)


cdef extern from *:
    bint product_overflows "__builtin_mul_overflow" (int64_t, int64_t, int64_t*)


cdef inline int64_t checked_product(int64_t count, int64_t unit) except? -1:
    cdef int64_t product
    if product_overflows(count, unit, &product):
        raise errors.MPIValueError(errors.ERR_COUNT, f"message: {count} times {unit} is too large")
    return product


cdef BufferDescriptor parse_buffer(spec, bint writable, int64_t blocks):
    """Any point-to-point form. A count in it is that of one of the blocks."""
    cdef BufferArgument argument = split_argument(spec, False)
    argument.find_memory(writable)
    cdef int64_t count, offset = 0
    cdef int64_t first = 0 if argument.displacement is None else integer_of(argument.displacement)
    if first < 0:
        raise ValueError(f"message: negative displacement {first}")
    cdef CommittedType committed = argument.type_of(
        argument.datatype, first > 0 or (argument.count is None and argument.nbytes > 0)
    )
    if first:
        if first > (count := argument.nbytes // committed.typerep.extent):
            raise ValueError(f"message: displacement {first} is outside a buffer of {count} items")
        offset = first * committed.typerep.extent
    if argument.count is None:
        count = argument.items_from(offset, committed)
    elif (count := integer_of(argument.count)) > 0 and argument.data is None:
        raise ValueError(f"message: buffer is None but count is {count}")
    else:
        count = checked_product(count, blocks)
    cdef BufferDescriptor desc = argument.place(offset, count, committed)
    if argument.needs_check(desc):
        argument.check_labels([desc])
    return desc


cdef inline BufferDescriptor any_buffer(spec, bint writable, int64_t blocks):
    cdef BufferDescriptor desc
    if Py_TYPE(spec) != ndarray_type:
        if isinstance(spec, BufferDescriptor):
            return <BufferDescriptor>spec
        if type(spec) is RawBuffer:
            return (<RawBuffer>spec).in_blocks(blocks)
        if is_listed(spec):
            return parse_buffer(spec, writable, blocks)
        spec = exported_once(spec)
    desc = whole_buffer(spec, writable)
    if desc is None or desc.committed is byte_type:
        return parse_buffer(spec, writable, blocks)
    return desc


cpdef BufferDescriptor desc_of(object spec, bint writable):
    return any_buffer(spec, writable, 1)


cpdef BufferDescriptor whole_blocks(spec, bint writable, int64_t blocks):
    cdef BufferDescriptor whole = any_buffer(spec, writable, blocks)
    if blocks > 1 and whole.count % blocks:
        raise ValueError(
            f"message: cannot infer count, {whole.count} items do not divide into {blocks} blocks"
        )
    return whole
