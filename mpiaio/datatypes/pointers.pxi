"""The little that Python cannot do with raw addresses."""


cdef inline BufferDescriptor plain_memory_of(data, bint writable):
    """All of a contiguous buffer of a common kind. None for anything else."""
    cdef BufferDescriptor whole = whole_buffer(data, writable)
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


def refuses_writing(exporter):
    cdef Py_buffer view
    if not PyObject_CheckBuffer(exporter):
        return False
    try:
        PyObject_GetBuffer(exporter, &view, PyBUF_STRIDED)
    except BufferError:
        return True
    PyBuffer_Release(&view)
    return False


def capsule_address(capsule, bytes name not None):
    if not PyCapsule_IsValid(capsule, name):
        return 0
    return <intptr_t>PyCapsule_GetPointer(capsule, name)
