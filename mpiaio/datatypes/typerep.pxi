"""Where a type's bytes lie, as nested strides. core/typerep.c has the loops that walk them.

The functions that build typereps merge what they can, so that those loops stay long.
"""


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Typerep:
    cdef readonly int64_t size, extent, start, low, high
    cdef readonly bint is_run
    cdef readonly tuple children
    cdef readonly bytes displacements, ends
    cdef core.Typerep node  # the same, for the core
    cdef const core.Typerep* only_child  # spares most nodes an array of children

    def __init__(self, size, extent, start, low, high, children=(), displacements=b"", ends=b""):
        self.fill(size, extent, start, low, high, children, displacements, ends)

    def __dealloc__(self):
        if self.node.child_count > 1:
            PyMem_Free(self.node.children)

    cdef Typerep fill(
        self, int64_t size, int64_t extent, int64_t start, int64_t low, int64_t high,
        tuple children=(), bytes displacements=b"", bytes ends=b"",
    ):
        cdef Py_ssize_t index, count = len(children), entries = len(ends) // 8
        cdef const core.Typerep** nodes = &self.only_child
        if count > 1:
            nodes = <const core.Typerep**>PyMem_Malloc(count * sizeof(void*))
            if nodes == NULL:
                raise MemoryError
        self.size, self.extent, self.start, self.low, self.high = size, extent, start, low, high
        self.children, self.displacements, self.ends = children, displacements, ends
        self.is_run = count == 0
        self.node = core.Typerep(
            size, extent, start, low, high, count, entries, nodes, int64s_in(displacements),
            int64s_in(ends), core.common_entry_size(int64s_in(ends), entries),
        )
        for index in range(count):
            nodes[index] = &(<Typerep?>children[index]).node
        return self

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


cdef inline Typerep new_typerep():
    return Typerep.__new__(Typerep)


cdef inline int64_t* int64s_in(bytes array) noexcept:
    return <int64_t*>PyBytes_AS_STRING(array)


cdef Typerep EMPTY_TYPEREP = Typerep(0, 0, 0, 0, 0), BYTE_TYPEREP = Typerep(1, 1, 0, 0, 1)


@cython.overflowcheck(True)
cpdef Typerep spaced_typerep(Typerep item, int64_t extent, int64_t shift=0):
    if item.size == 0:
        shift = 0
    if extent == item.extent and shift == 0:
        return item
    return new_typerep().fill(
        item.size, extent, item.start + shift, item.low + shift, item.high + shift,
        item.children, item.displacements, item.ends,
    )


@cython.overflowcheck(True)
cpdef Typerep repeated_typerep(Typerep item, int64_t count, int64_t stride):
    cdef int64_t size = count * item.size
    if size == 0 or count == 1:
        return item if size else EMPTY_TYPEREP
    cdef int64_t reach = (count - 1) * stride
    cdef int64_t low = item.low + min(reach, 0), high = item.high + max(reach, 0)
    cdef Typerep child
    if item.is_run and item.size == stride:
        return new_typerep().fill(size, size, item.start, low, high)
    if not (item.is_run or item.node.entry_count):
        child = item.children[0]
        # If the next item begins where the child's stride leads, all are one longer repetition.
        if stride == item.size // child.size * child.extent:
            return new_typerep().fill(size, high - low, item.start, low, high, item.children)
    return new_typerep().fill(size, high - low, 0, low, high, (spaced_typerep(item, stride),))


@cython.overflowcheck(True)
cpdef Typerep listed_typerep(tuple items, bytes counts, bytes displacements, int64_t unit):
    cdef Py_ssize_t index, kept = 0
    cdef bytes starts = PyBytes_FromStringAndSize(NULL, len(counts))
    cdef bytes ends = PyBytes_FromStringAndSize(NULL, len(counts))
    cdef int64_t count, at, reach, size = 0, low = INT64_MAX, high = INT64_MIN
    cdef Typerep child
    cdef list children = []  # one for all entries, until one of them has another
    for index in range(len(counts) // 8):
        child, count = items[index if len(items) > 1 else 0], int64s_in(counts)[index]
        if count == 0 or child.size == 0:
            continue
        at, reach = int64s_in(displacements)[index] * unit, (count - 1) * child.extent
        low = min(low, at + child.low + min(reach, 0))
        high = max(high, at + child.high + max(reach, 0))
        size += count * child.size
        if child.is_run and (count == 1 or child.size == child.extent):
            at, child = at + child.start, BYTE_TYPEREP
        if len(children) != 1 or children[0] is not child:
            if len(children) == 1:
                children *= kept
            children.append(child)
        int64s_in(starts)[kept], int64s_in(ends)[kept] = at, size
        kept += 1
    if kept == 0:
        return EMPTY_TYPEREP
    cdef int64_t stride, extent = high - low
    if len(children) == 1:
        child = children[0]
        if child is BYTE_TYPEREP:
            kept = core.merge_adjacent_runs(int64s_in(starts), int64s_in(ends), kept)
        if core.entries_are_strided(int64s_in(starts), int64s_in(ends), kept, &stride):
            child = repeated_typerep(child, size // kept // child.size, child.extent)
            child = repeated_typerep(child, kept, stride)
            return spaced_typerep(child, extent, int64s_in(starts)[0])
    return new_typerep().fill(
        size, extent, 0, low, high, tuple(children), starts[:8 * kept], ends[:8 * kept]
    )
