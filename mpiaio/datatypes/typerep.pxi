"""Where a type's bytes lie, as nested strides. core/typerep.c has the loops that walk them."""


@cython.final
@cython.no_gc
cdef class Typerep:
    cdef readonly int64_t size, extent, start, low, high
    cdef readonly bint is_run
    cdef readonly tuple children
    cdef readonly bytes displacements, ends
    cdef core.Typerep node  # the same, for the core

    def __cinit__(self, size, extent, start, low, high, children=(), displacements=b"", ends=b""):
        self.size, self.extent, self.start, self.low, self.high = size, extent, start, low, high
        self.children, self.displacements, self.ends = children, displacements, ends
        self.is_run = not children
        cdef Py_ssize_t index, count = len(self.children)
        cdef const core.Typerep** nodes = <const core.Typerep**>PyMem_Malloc(count * sizeof(void*))
        if nodes == NULL:
            raise MemoryError
        self.node = core.Typerep(
            self.size, self.extent, self.start, self.low, self.high, count, len(self.ends) // 8,
            nodes, <const int64_t*><char*>self.displacements, <const int64_t*><char*>self.ends,
        )
        for index in range(count):
            nodes[index] = &(<Typerep?>self.children[index]).node

    def __dealloc__(self):
        PyMem_Free(self.node.children)

    def span(self, count):
        if count == 0 or self.size == 0:
            return 0, 0
        reach = (count - 1) * self.extent
        return self.low + min(reach, 0), self.high + max(reach, 0)

    def runs(self, int64_t offset, int64_t size):
        if size > 0:
            self.displacement_of(offset)  # refuses an offset that does not exist
        cdef int64_t count = core.typerep_runs(&self.node, offset, size, NULL, NULL)
        starts, lengths = bytearray(8 * count), bytearray(8 * count)
        core.typerep_runs(
            &self.node, offset, size, <int64_t*><char*>starts, <int64_t*><char*>lengths
        )
        return memoryview(starts).cast("q"), memoryview(lengths).cast("q")

    cpdef int64_t displacement_of(self, int64_t offset) except? -1:
        if offset < 0 or self.size == 0:
            raise ValueError(f"a type of {self.size} bytes has no packed offset {offset}")
        return core.typerep_displacement(&self.node, offset)

    def bytes_below(self, int64_t displacement):
        if self.size == 0 or displacement <= self.low:
            return 0
        if self.extent <= 0:
            raise ValueError(f"items of extent {self.extent} do not ascend")
        cdef int64_t items = (displacement - self.low) // self.extent
        cdef int64_t first = max(0, (displacement - self.high) // self.extent) * self.size
        cdef int64_t last = (items + 1) * self.size, middle
        while first < last:
            middle = first + (last - first) // 2
            if self.displacement_of(middle) < displacement:
                first = middle + 1
            else:
                last = middle
        return first
