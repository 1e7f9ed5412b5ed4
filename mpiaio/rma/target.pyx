"""One rank's part of a window, and the accesses to it where its memory is at hand.

Whether an element is changed by the processor's atomics or under the mutex depends on its size and
address alone, so all who change it, and the target for those who are far away, choose alike.
"""

from libc.string cimport memcmp, memcpy, memmove

from mpiaio.datatypes.region cimport may_overlap
from mpiaio.engine.operation cimport DONE
from mpiaio.core.api cimport full_fence

from mpiaio.datatypes.region import copy


cdef extern from "mpiaio/rma/atomics.h":
    bint is_word(const char* at, int64_t unit)
    void update_words(Kernel, char* at, const char* operand, char* old, int64_t size, int64_t unit)
    void swap_word(char* at, const char* operand, char* expected, int64_t width)

cdef enum:
    STAGE_SIZE = 4096  # also the most that is done in one stay in the mutex


cdef inline int transfer(Region source, Region destination) except -1:
    if source.dense and destination.dense:
        memmove(destination.base, source.base, source.nbytes)
    else:
        copy(source, destination)
    return 0


cdef class Target:
    def __init__(self, int rank, int64_t size, int64_t disp_unit, intptr_t base=0, owner=None,
                 Control control=None):
        self.rank, self.size, self.disp_unit = rank, size, disp_unit
        self.base, self.owner, self.control = base, owner, control

    cpdef Region fit(self, Region place):
        self.elements.mark(place)
        return self.elements.in_native_order(place)

    cpdef put(self, Region data, Region place):
        transfer(data, place)
        return DONE

    cpdef get(self, Region place, Region result):
        transfer(place, result)
        return DONE

    cpdef update(self, Region operand, Region place, Region result, Reduction reduction):
        cdef char[STAGE_SIZE] stage, old
        cdef int64_t changed = 0 if operand is None else operand.nbytes
        cdef int64_t end = changed if result is None else place.nbytes
        cdef int64_t offset = 0, size, most = STAGE_SIZE - STAGE_SIZE % reduction.unit
        cdef Kernel kernel
        if result is not None and may_overlap(result, place):
            before = place.scratch(place.count)
            self.update(operand, place, before, reduction)
            return self.get(before, result)
        while offset < end:
            if offset < changed:
                kernel, size = reduction.kernel, min(changed - offset, most)
                operand.read(offset, stage, size)
            else:
                kernel, size = NULL, min(end - offset, most)
            self.update_piece(kernel, place, offset, stage, old, size, reduction.unit)
            if result is not None:
                result.write(offset, old, size)
            offset += size
        return DONE

    cdef int update_piece(
        self, Kernel kernel, Region place, int64_t offset, char* operand, char* old, int64_t size,
        int64_t unit,
    ) except -1:
        cdef int64_t done = 0, length
        if place.dense:
            self.update_run(kernel, place.base + offset, operand, old, size, unit)
        elif self.control.shared and is_word(NULL, unit):
            for start, length in zip(*place.item.layout.runs(offset, size)):
                self.update_run(
                    kernel, place.origin + <int64_t>start, operand + done, old + done, length, unit
                )
                done += length
        else:  # a pair type can have a gap inside an element
            self.control.enter()
            place.read(offset, old, size)
            if kernel != NULL:
                kernel(old, operand, operand, size)
                place.write(offset, operand, size)
            self.control.leave()
        return 0

    cdef void update_run(
        self, Kernel kernel, char* at, char* operand, char* old, int64_t size, int64_t unit
    ) noexcept:
        if self.control.shared and is_word(at, unit):
            update_words(kernel, at, operand, old, size, unit)
            return
        self.control.enter()
        memcpy(old, at, size)
        if kernel != NULL:
            kernel(old, operand, at, size)
        self.control.leave()

    cpdef swap(self, Region operand, Region expected, Region place, Region result):
        cdef char[STAGE_SIZE] stage, old, found
        cdef int64_t size = place.nbytes
        if size > STAGE_SIZE:
            raise ValueError(f"cannot swap these {size} bytes as one element")
        operand.read(0, stage, size)
        expected.read(0, old, size)
        if place.dense and is_word(place.base, size):
            swap_word(place.base, stage, old, size)
        else:
            self.control.enter()
            place.read(0, found, size)
            if memcmp(found, old, size) == 0:
                place.write(0, stage, size)
            memcpy(old, found, size)
            self.control.leave()
        result.write(0, old, size)
        return DONE

    cpdef flush(self, bint local):
        full_fence()
        return DONE
