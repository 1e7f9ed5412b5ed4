"""The little that Python cannot do with raw addresses."""


cdef inline BufferDescriptor plain_memory_of(data, bint writable):
    """All of a contiguous buffer of a common kind. None for anything else."""
    cdef BufferDescriptor whole = whole_buffer(exported_once(data), writable)
    return whole if whole is not None and whole.dense else None


cdef class Span:
    cdef readonly intptr_t _address
    cdef readonly Py_ssize_t _nbytes
    cdef readonly bint _readonly
    cdef readonly object _owner
    cdef public object _obj
    cdef public bint _on_device
    cdef Py_ssize_t exports
    cdef bint cleared

    def _point_at(self, intptr_t address, Py_ssize_t nbytes, bint readonly, owner):
        self._address, self._nbytes, self._readonly, self._owner = address, nbytes, readonly, owner
        return self

    def _point_at_whole(self, data):
        cdef BufferDescriptor whole = plain_memory_of(data, True)
        self._readonly = whole is None
        if whole is None:
            whole = plain_memory_of(data, False)
        if whole is None:
            return False
        self._address, self._nbytes = <intptr_t>whole.base, whole.nbytes
        self._owner, self._obj = whole.owner, data
        self._on_device = isinstance(data, Span) and (<Span>data)._on_device
        return True

    @classmethod
    def _over(cls, BufferDescriptor desc not None, Py_ssize_t nbytes):
        cdef Span span = cls.__new__(cls)
        span._address, span._nbytes = <intptr_t>desc.base, nbytes
        span._owner = span._obj = desc
        return span

    def _view(self, Py_ssize_t start, Py_ssize_t nbytes, bint readonly):
        cdef Span view = type(self).__new__(type(self))
        view._address, view._nbytes, view._readonly = self._address + start, nbytes, readonly
        view._owner, view._obj, view._on_device = self._owner, self._obj, self._on_device
        return view

    def _clear(self):
        self._address, self._nbytes, self._readonly, self.cleared = 0, 0, False, True
        if self.exports == 0:
            self._owner = None

    def __getbuffer__(self, Py_buffer* view, int flags):
        exporter = None if self._owner is None and self._nbytes == 0 else self
        PyBuffer_FillInfo(view, exporter, <void*>self._address, self._nbytes, self._readonly, flags)
        self.exports += exporter is not None

    def __releasebuffer__(self, Py_buffer* view):
        self.exports -= 1
        if self.cleared and self.exports == 0:
            self._owner = None


def address_of(exporter):
    cdef Py_buffer view
    PyObject_GetBuffer(exporter, &view, PyBUF_STRIDES)
    cdef intptr_t address = <intptr_t>view.buf
    PyBuffer_Release(&view)
    return address


cdef bint refuses_writing(exporter) except -1:
    """Whether an object has the buffer protocol, but exports no writable bytes of any format."""
    cdef Py_buffer view
    if not PyObject_CheckBuffer(exporter):
        return False
    try:
        PyObject_GetBuffer(exporter, &view, PyBUF_STRIDED)
    except BufferError:  # also from JAX's arrays on a GPU, which are as immutable as its others
        return True
    except TypeError:  # from CuPy's, which says nothing of writing
        return False
    PyBuffer_Release(&view)
    return False


cdef void* capsule_pointer(capsule, const char* name) except? NULL:
    """The pointer in a capsule of this name, or NULL for any other object."""
    return PyCapsule_GetPointer(capsule, name) if PyCapsule_IsValid(capsule, name) else NULL


cpdef tuple arrangement_of(tuple shape, tuple strides, int64_t itemsize):
    cdef int64_t[64] lengths, steps  # of the axes that are longer than 1
    cdef int axes = 0, axis
    for axis in range(len(shape)):
        if <int64_t>shape[axis] == 0:
            return False, True, False
        if <int64_t>shape[axis] > 1 and axes < 64:
            lengths[axes], steps[axes] = shape[axis], strides[axis]
            axes += 1
    # A broadcast axis has a stride of 0, which says nothing of the order.
    cdef bint fortran = axes > 1 and steps[0] != 0
    for axis in range(1, axes):
        fortran &= abs(steps[axis - 1]) < abs(steps[axis])
    cdef int64_t dense = itemsize
    cdef int position
    for position in range(axes):
        axis = position if fortran else axes - 1 - position
        if steps[axis] != dense:
            return fortran, False, elements_overlap(lengths, steps, axes)
        dense *= lengths[axis]
    return fortran, True, False


cdef bint elements_overlap(const int64_t* lengths, const int64_t* steps, int axes) noexcept:
    """True if the axes up to some stride have more elements than there are places to start one."""
    cdef int64_t elements, reach, unit, step
    cdef int outer, axis
    for outer in range(axes):
        elements, reach, unit = 1, 0, 0  # `unit` is the greatest common divisor of the strides
        for axis in range(axes):
            if (step := abs(steps[axis])) <= abs(steps[outer]):
                elements, reach = elements * lengths[axis], reach + (lengths[axis] - 1) * step
                while step:
                    unit, step = step, unit % step
        if unit == 0 or elements > reach // unit + 1:
            return True
    return False
