"""The two things about a window's memory that Python cannot do itself."""


cdef class FileMapping:
    # Python's own mmap keeps a descriptor open, which would limit the number of windows.
    cdef readonly intptr_t address
    cdef size_t nbytes

    def __init__(self, int fd, size_t nbytes):
        cdef void* start = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
        if start == MAP_FAILED:
            PyErr_SetFromErrno(OSError)
        self.address, self.nbytes = <intptr_t>start, nbytes

    def __dealloc__(self):
        if self.nbytes:
            munmap(<void*>self.address, self.nbytes)


cdef class Exporter:
    # A Python class cannot offer the buffer protocol before Python 3.12.
    def __getbuffer__(self, Py_buffer* view, int flags):
        address, nbytes = self._export()
        PyBuffer_FillInfo(view, self, <void*><intptr_t>address, nbytes, False, flags)
