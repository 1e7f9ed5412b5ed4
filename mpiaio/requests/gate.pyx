"""One operation that stands for several in a wait."""

cimport cython

from mpiaio.engine.operation cimport Operation
from mpiaio.engine.progress cimport wait


@cython.final
cdef class Gate(Operation):
    cdef readonly list operations
    cdef readonly Py_ssize_t needed
    cdef Py_ssize_t passed

    def __init__(self, list operations not None, Py_ssize_t needed):
        self.operations, self.needed = operations, needed

    cdef int resume(self, Operation child) except -1:
        self.passed += 1
        if child.error is not None or self.passed >= self.needed:
            self.finish()
        return 0

    def wait(self):
        cdef Operation operation
        try:
            for operation in self.operations:
                if operation.done:
                    self.resume(operation)
                else:
                    operation.report_to(self)  # which, unlike a callback, allocates nothing
            wait(self)
        finally:
            for operation in self.operations:
                if operation.parent is self:
                    operation.parent = None
                elif operation.callbacks:
                    operation.forget(self._resume)
