"""The common forms of a buffer argument, parsed without Python. buffers.py takes the others."""


# These fields lie at the same offsets in NumPy 1 and 2, and reading them needs no import.
cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct PyArray_Descr:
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


cdef enum:
    HANDLE_KIND_BITS = 0x3C000000

cdef int DATATYPE_HANDLE_KIND = PREDEFINED_HANDLES["DATATYPE_NULL"]
cdef CommittedType untyped_bytes = None  # None until `load_buffer_formats` has run
cdef list type_of_code = [None] * 256
cdef PyTypeObject* ndarray_type = NULL


cdef int load_buffer_formats() except -1:
    """Threads may do this at the same time: they store the same objects, and the flag last."""
    global untyped_bytes
    untyped, items = callbacks.buffer_formats()
    for code, committed in items.items():
        type_of_code[ord(code)] = <CommittedType?>committed
    untyped_bytes = untyped
    return 0


cdef inline bint is_datatype(object value) noexcept:
    return (
        isinstance(value, HandleBase)
        and (<HandleBase>value)._handle & HANDLE_KIND_BITS == DATATYPE_HANDLE_KIND
    )


cdef inline bint is_ndarray(object data) noexcept:
    global ndarray_type
    if ndarray_type == NULL and strcmp(Py_TYPE(data).tp_name, "numpy.ndarray") == 0:
        ndarray_type = Py_TYPE(data)
    return Py_TYPE(data) == ndarray_type


cdef inline BufferDescriptor whole_array(object data, bint writable):
    cdef PyArrayObject_fields* array = <PyArrayObject_fields*>data
    cdef int64_t count = 1
    cdef int axis
    committed = type_of_code[<unsigned char>array.descr.code]
    if (
        committed is None
        or array.descr.type_num >= NPY_USERDEF  # another package's type may reuse a letter
        or array.descr.byteorder == NPY_OPPBYTE
        or not array.flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS)
        or (writable and not array.flags & NPY_ARRAY_WRITEABLE)
    ):
        return None
    for axis in range(array.nd):
        count *= array.dimensions[axis]
    cdef BufferDescriptor desc = laid_out(array.data, count, <CommittedType>committed, data)
    desc.contents = (<CommittedType>committed).in_own_array
    if array.nd > 1:
        mark_order(desc, data.shape, not array.flags & NPY_ARRAY_C_CONTIGUOUS, desc.nbytes)
    return desc


cdef BufferDescriptor whole_buffer(object data, bint writable):
    """All of a contiguous buffer of native numbers. None for anything else."""
    if untyped_bytes is None:
        load_buffer_formats()
    if is_ndarray(data):
        return whole_array(data, writable)
    if type(data) is bytes and not writable:
        return laid_out(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), untyped_bytes, data)
    if not PyObject_CheckBuffer(data):
        return None
    try:
        owner = PyMemoryView_FromObject(data)
    except Exception:
        return None
    cdef Py_buffer* view = PyMemoryView_GET_BUFFER(owner)
    cdef unsigned char code = view.format[0]
    committed = untyped_bytes if code == b"B" else type_of_code[code]
    if committed is None or view.format[1] or (writable and view.readonly) or view.len == 0:
        return None
    if view.ndim > 1 or not PyBuffer_IsContiguous(view, b"A"):
        return None
    # NumPy's dates and durations export themselves as bytes, so only the full parser knows them.
    if code == b"B" and strncmp(Py_TYPE(data).tp_name, "numpy.", 6) == 0:
        return None
    cdef BufferDescriptor desc = laid_out(
        <char*>view.buf, view.len // (<CommittedType>committed).typerep.size,
        <CommittedType>committed, owner
    )
    desc.contents = (<CommittedType>committed).in_own_array
    return desc


cdef BufferDescriptor typed_buffer(object data, object given_count, object datatype, bint writable):
    """`[data, count, datatype]` where the items plainly lie within the data. Otherwise None."""
    cdef BufferDescriptor whole = whole_buffer(data, writable)
    if whole is None or not (datatype is None or is_datatype(datatype)):
        return None
    committed = whole.committed if datatype is None else datatype._state.committed
    if committed is None:
        return None
    cdef Typerep typerep = (<CommittedType?>committed).typerep
    if typerep.extent <= 0 or typerep.low < 0 or typerep.high > whole.nbytes:
        return None
    cdef int64_t count
    if given_count is None and whole.nbytes % typerep.extent == 0:
        count = whole.nbytes // typerep.extent
    elif type(given_count) is int:
        count = given_count
    else:
        return None
    if count < 0 or count - 1 > (whole.nbytes - typerep.high) // typerep.extent:
        return None
    cdef BufferDescriptor desc = laid_out(whole.base, count, <CommittedType>committed, whole.owner)
    desc.contents = contents_of(whole.signature, desc.signature)
    if desc.nbytes < whole.nbytes and desc.contents >> 8 and is_mislabelled(desc.contents):
        return None  # the full parser decides whether this part of the array may be relabelled
    if whole.shape is not None:
        mark_order(desc, whole.shape, whole.contents & FORTRAN_ORDER, whole.nbytes)
    return desc


cdef inline BufferDescriptor listed_buffer(object spec, bint writable):
    """A list or tuple of the data with a count, a datatype or both. Otherwise None."""
    cdef PyObject** parts
    cdef Py_ssize_t length
    with cython.critical_section(spec):  # the list is the program's, and any thread may change it
        parts, length = PySequence_Fast_ITEMS(spec), PySequence_Fast_GET_SIZE(spec)
        if length != 2 and length != 3:
            return None
        data, second, last = <object>parts[0], <object>parts[1], <object>parts[length - 1]
    if length == 3:
        return typed_buffer(data, second, last, writable)
    if type(second) is int:
        return typed_buffer(data, second, None, writable)
    return typed_buffer(data, None, second, writable)


cpdef BufferDescriptor desc_of(object spec, bint writable):
    cdef BufferDescriptor desc = None
    if Py_TYPE(spec) == ndarray_type:
        desc = whole_array(spec, writable)
    elif isinstance(spec, BufferDescriptor):
        return <BufferDescriptor>spec
    elif type(spec) is list or type(spec) is tuple:
        desc = listed_buffer(spec, writable)
    else:
        desc = whole_buffer(spec, writable)
    if desc is None:
        return callbacks.parse_buffer(spec, writable)
    return desc
