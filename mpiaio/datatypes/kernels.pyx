"""Reductions on regions."""

cimport cython
from libc.stdint cimport int64_t

from mpiaio.datatypes.region cimport Region


cdef extern from "mpiaio/datatypes/kernels.h":
    Kernel find_kernel(const char* name)

cdef enum:
    STAGE_SIZE = 4096
    PIECE_ALIGNMENT = 64  # the engine writes pieces that start at multiples of this


cdef inline const char* staged(Region region, int64_t offset, char* stage, int64_t size) noexcept:
    if region.dense:
        return region.base + offset
    region.read(offset, stage, size)
    return stage


cdef class Reduction:
    def __init__(self, str kernel, int64_t unit, int code, bint commutative):
        self.unit, self.code, self.commutative = unit, code, commutative
        if kernel is not None:
            self.kernel = find_kernel(kernel.encode())
            if self.kernel == NULL:
                raise LookupError(f"there is no kernel {kernel!r}")

    cpdef apply(self, Region left, Region right, Region out):
        cdef char[STAGE_SIZE] left_stage, right_stage
        cdef int64_t offset = 0, nbytes = left.nbytes, size
        if right.nbytes != nbytes or out.nbytes < nbytes or nbytes % self.unit:
            raise ValueError(
                f"cannot reduce {nbytes} bytes and {right.nbytes} bytes into {out.nbytes} bytes, "
                f"in elements of {self.unit}"
            )
        if left.dense and right.dense and out.dense:
            self.kernel(left.base, right.base, out.base, nbytes)
            return
        while offset < nbytes:
            size = min(nbytes - offset, STAGE_SIZE - STAGE_SIZE % self.unit)
            self.kernel(
                staged(left, offset, left_stage, size),
                staged(right, offset, right_stage, size),
                out.base + offset if out.dense else <char*>left_stage,
                size,
            )
            if not out.dense:
                out.write(offset, left_stage, size)
            offset += size

    cpdef Region combining_region(self, Region operand, Region out, bint incoming_is_left):
        if self.kernel == NULL or PIECE_ALIGNMENT % self.unit or not (operand.dense and out.dense):
            return None
        if out.nbytes < operand.nbytes:
            raise ValueError(f"cannot reduce {operand.nbytes} bytes into {out.nbytes}")
        cdef Combining region = Combining.__new__(Combining)
        region.nbytes, region.count, region.item = operand.nbytes, operand.count, operand.item
        region.signature = operand.signature
        region.contents, region.owner, region.out = operand.contents, operand, out
        region.kernel, region.incoming_is_left = self.kernel, incoming_is_left
        return region


@cython.no_gc
@cython.final
cdef class Combining(Region):
    """What is written here is reduced with the region that is its owner, into `out`."""

    cdef Region out
    cdef Kernel kernel
    cdef bint incoming_is_left

    cdef void read(self, int64_t offset, char* out, int64_t size) noexcept:
        self.out.read(offset, out, size)

    cdef void write(self, int64_t offset, const char* data, int64_t size) noexcept:
        cdef const char* operand = (<Region>self.owner).base + offset
        if self.incoming_is_left:
            self.kernel(data, operand, self.out.base + offset, size)
        else:
            self.kernel(operand, data, self.out.base + offset, size)
