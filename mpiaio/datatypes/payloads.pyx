"""Objects to payloads and back. The rarer forms are left to `serializer`."""

from pickle import dumps, loads

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize

from mpiaio.datatypes.region cimport Region, bytes_region

from mpiaio.datatypes import serializer

cdef object settings = serializer.pickle
cdef object standard_dumps = dumps, standard_loads = loads
cdef Py_ssize_t SMALLEST_OUT_OF_BAND = serializer.SMALLEST_OUT_OF_BAND


@cython.final
@cython.freelist(4)
cdef class Buffers:
    """A pickle's buffer callback. It keeps those that go out of band."""

    cdef list large
    cdef bint saw_read_only

    def __call__(self, part):
        view = part.raw()
        self.saw_read_only |= view.readonly
        if view.nbytes < SMALLEST_OUT_OF_BAND:
            return True
        if self.large is None:
            self.large = []
        self.large.append(view)
        return False


cpdef Region encode(obj, bint snapshot):
    if not settings._is_standard:
        return bytes_region(settings.dumps(obj))
    cdef Buffers buffers = Buffers.__new__(Buffers)
    data = standard_dumps(obj, 5, buffer_callback=buffers)
    if buffers.saw_read_only:
        buffers.large = None
        data = serializer.dumps_as_writable(obj, buffers)
    if buffers.large is None:
        return bytes_region(data)
    return serializer.frame([memoryview(data), *buffers.large], snapshot)


cpdef decode(Region payload):
    if payload is None or not payload.nbytes:
        return None
    if payload.nbytes < SMALLEST_OUT_OF_BAND and payload.dense:
        if settings._loads is standard_loads:
            return standard_loads(payload)
        return settings._loads(PyBytes_FromStringAndSize(payload.base, payload.nbytes))
    view = memoryview(payload)
    return serializer.unframe(view) if serializer.is_framed(view) else settings._loads(view)
