"""The little that Python cannot do with raw addresses."""


cdef class Span:
    cdef readonly intptr_t _address
    cdef readonly Py_ssize_t _nbytes
    cdef readonly bint _readonly
    cdef readonly object _owner
    cdef Py_ssize_t exports
    cdef bint cleared

    def _point_at(self, intptr_t address, Py_ssize_t nbytes, bint readonly, owner):
        self._address, self._nbytes, self._readonly, self._owner = address, nbytes, readonly, owner
        return self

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
