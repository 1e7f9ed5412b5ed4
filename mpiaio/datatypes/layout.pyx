"""Where a type's bytes lie, as nested strides, and the loops that walk them."""

cimport cython
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport int64_t


cdef extern from "mpiaio/datatypes/strided.h":
    void move_run(char* memory, char* packed, int64_t size, bint unpack)
    void move_strided(
        char* memory, int64_t stride, char* packed, int64_t size, int64_t count, bint unpack
    )


cdef enum Action:
    PACK
    UNPACK
    LIST_RUNS


cdef struct Cursor:
    Action action
    char* packed
    # For LIST_RUNS, which only counts while the arrays are NULL.
    int64_t* starts
    int64_t* lengths
    int64_t runs
    char* end_of_run


cdef inline void visit_run(Cursor* cursor, char* address, int64_t size) noexcept:
    if cursor.action != LIST_RUNS:
        move_run(address, cursor.packed, size, cursor.action == UNPACK)
        cursor.packed += size
        return
    if cursor.runs == 0 or address != cursor.end_of_run:
        if cursor.starts:
            cursor.starts[cursor.runs] = <int64_t>address
        cursor.runs += 1
    if cursor.lengths:
        cursor.lengths[cursor.runs - 1] += size
    cursor.end_of_run = address + size


cdef void visit_blocks(Cursor* cursor, Layout run, char* address, int64_t count) noexcept:
    cdef int64_t index
    if cursor.action == LIST_RUNS:
        for index in range(count):
            visit_run(cursor, address + index * run.extent, run.size)
    else:
        move_strided(address, run.extent, cursor.packed, run.size, count, cursor.action == UNPACK)
        cursor.packed += count * run.size


cdef void visit_entries(
    Cursor* cursor, Layout layout, char* address, int64_t offset, int64_t size
) noexcept:
    cdef const int64_t* displacements = <const int64_t*><char*>layout.displacements
    cdef const int64_t* ends = <const int64_t*><char*>layout.ends
    cdef bint shared = PyTuple_GET_SIZE(layout.children) == 1
    cdef int64_t entry = 0, last = len(layout.ends) // 8 - 1, middle, taken
    cdef int64_t stop = offset + size, inner = offset
    cdef PyObject* child
    if offset:
        while entry < last:
            middle = (entry + last) // 2
            if ends[middle] <= offset:
                entry = middle + 1
            else:
                last = middle
        if entry:
            inner -= ends[entry - 1]
    while offset < stop:
        taken = min(stop, ends[entry]) - offset
        child = PyTuple_GET_ITEM(layout.children, 0 if shared else entry)
        visit(cursor, <Layout>child, address + displacements[entry], inner, taken)
        offset += taken
        inner = 0
        entry += 1


cdef inline void visit(
    Cursor* cursor, Layout layout, char* origin, int64_t offset, int64_t size
) noexcept:
    """Visit `size` packed bytes, from `offset`, of the items that follow one another at `origin`."""
    if layout.is_run and layout.size == layout.extent:
        visit_run(cursor, origin + layout.start + offset, size)
    else:
        visit_items(cursor, layout, origin + layout.start, offset, size)


cdef void visit_items(
    Cursor* cursor, Layout layout, char* address, int64_t offset, int64_t size
) noexcept:
    cdef int64_t taken, count
    if offset >= layout.size:
        address += offset // layout.size * layout.extent
        offset %= layout.size
    while size > 0:
        count = 1
        taken = min(size, layout.size - offset)
        if layout.ends:
            visit_entries(cursor, layout, address, offset, taken)
        elif not layout.is_run:
            visit(cursor, <Layout>PyTuple_GET_ITEM(layout.children, 0), address, offset, taken)
        elif taken < layout.size or taken == size:
            visit_run(cursor, address + offset, taken)
        else:
            count = size // layout.size
            taken = count * layout.size
            visit_blocks(cursor, layout, address, count)
        address += count * layout.extent
        size -= taken
        offset = 0


@cython.final
cdef class Layout:
    def __init__(self, size, extent, start, low, high, children=(), displacements=b"", ends=b""):
        self.size, self.extent, self.start, self.low, self.high = size, extent, start, low, high
        self.children, self.displacements, self.ends = children, displacements, ends
        self.is_run = not children

    cdef void pack(self, char* origin, int64_t offset, char* out, int64_t size) noexcept:
        cdef Cursor cursor = Cursor(PACK, out, NULL, NULL, 0, NULL)
        if size > 0:
            visit(&cursor, self, origin, offset, size)

    cdef void unpack(self, char* origin, int64_t offset, const char* data, int64_t size) noexcept:
        cdef Cursor cursor = Cursor(UNPACK, <char*>data, NULL, NULL, 0, NULL)
        if size > 0:
            visit(&cursor, self, origin, offset, size)

    def span(self, count):
        if count == 0 or self.size == 0:
            return 0, 0
        reach = (count - 1) * self.extent
        return self.low + min(reach, 0), self.high + max(reach, 0)

    def runs(self, int64_t offset, int64_t size):
        cdef Cursor cursor = Cursor(LIST_RUNS, NULL, NULL, NULL, 0, NULL)
        if size > 0:
            self.displacement_of(offset)  # refuses an offset that does not exist
            visit(&cursor, self, NULL, offset, size)
        starts, lengths = bytearray(8 * cursor.runs), bytearray(8 * cursor.runs)
        if size > 0:
            cursor = Cursor(
                LIST_RUNS, NULL, <int64_t*><char*>starts, <int64_t*><char*>lengths, 0, NULL
            )
            visit(&cursor, self, NULL, offset, size)
        return memoryview(starts).cast("q"), memoryview(lengths).cast("q")

    cpdef int64_t displacement_of(self, int64_t offset) except? -1:
        cdef Cursor cursor = Cursor(LIST_RUNS, NULL, NULL, NULL, 0, NULL)
        if offset < 0 or self.size == 0:
            raise ValueError(f"a type of {self.size} bytes has no packed offset {offset}")
        visit(&cursor, self, NULL, offset, 1)
        return <int64_t>cursor.end_of_run - 1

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
