"""The buffer protocol for a Python class, which cannot offer it before Python 3.12."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport intptr_t


cdef class Exporter:
    def __getbuffer__(self, Py_buffer* view, int flags):
        address, nbytes = self._export()
        PyBuffer_FillInfo(view, self, <void*><intptr_t>address, nbytes, False, flags)
