"""Reductions on buffer descriptors. core/kernels.c has the predefined ones."""


cdef class Reduction:
    cdef Kernel kernel  # NULL for a user's operation
    cdef int kernel_number
    cdef readonly int64_t unit
    cdef readonly int code
    cdef readonly bint commutative

    def __init__(self, str kernel, int64_t unit, int code, bint commutative):
        self.unit, self.code, self.commutative = unit, code, commutative
        if kernel is not None:
            self.kernel_number = core.find_kernel(kernel.encode())
            if self.kernel_number < 0:
                raise LookupError(f"there is no kernel {kernel!r}")
            self.kernel = core.numbered_kernel(self.kernel_number)

    cpdef apply(self, BufferDescriptor left, BufferDescriptor right, BufferDescriptor out):
        cdef core.Buffer first = core_buffer_of(left), second = core_buffer_of(right)
        cdef core.Buffer result = core_buffer_of(out)
        if right.nbytes != left.nbytes or out.nbytes < left.nbytes or left.nbytes % self.unit:
            raise ValueError(
                f"cannot reduce {left.nbytes} bytes and {right.nbytes} bytes into {out.nbytes} "
                f"bytes, in elements of {self.unit}"
            )
        core.buffer_reduce(self.kernel, self.unit, &first, &second, &result)
