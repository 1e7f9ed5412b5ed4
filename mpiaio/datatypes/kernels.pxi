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
        if not core.buffer_reduce(self.kernel, self.unit, &first, &second, &result):
            check_copies(&first)
            check_copies(&second)
            check_copies(&result)


cdef enum:
    PREDEFINED_OP_INDEX = 0x1F  # the bits of a predefined operation's handle that differ

cdef int PREDEFINED_OPS = PREDEFINED_HANDLES["SUM"] & ~PREDEFINED_OP_INDEX


cdef Reduction find_reduction(op, BufferDescriptor operand, bint one_sided):
    """`reduction.reduction_on`, whose answers for predefined operations are kept with the type."""
    cdef CommittedType committed = <CommittedType>operand.committed
    cdef int handle = (<HandleBase>op)._handle if isinstance(op, HandleBase) else 0
    cdef Reduction reduction
    cdef list known
    if handle & ~PREDEFINED_OP_INDEX != PREDEFINED_OPS:
        return callbacks.reduction_on(op, operand, one_sided)
    with cython.critical_section(committed):
        known = committed.reductions
    if known is None:
        known = [None] * (PREDEFINED_OP_INDEX + 1)
        with cython.critical_section(committed):
            committed.reductions = known
    reduction = <Reduction>known[handle & PREDEFINED_OP_INDEX]
    # Only REPLACE and NO_OP do not commute, and they are for RMA.
    if reduction is None or not (reduction.commutative or one_sided):
        reduction = callbacks.reduction_on(op, operand, one_sided)
        known[handle & PREDEFINED_OP_INDEX] = reduction
    return reduction
