"""`Status`: what a completed operation tells of its message."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy

from mpiaio.engine.operation cimport Operation
from mpiaio.engine.progress cimport wait_or_retract

import operator

from mpiaio import constants, errors, pickle_formats
from mpiaio.datatypes import counts
from mpiaio.datatypes.predefined import BYTE
from mpiaio.objects.public_calls import hooks

# Places in the list that `Status.py2f` gives.
F_SOURCE = 2
F_TAG = 3
F_ERROR = 4
F_STATUS_SIZE = 6

cdef tuple STATUS_FIELDS = ("source", "tag", "error", "count", "cancelled")
cdef Py_ssize_t STATUS_BYTES = sizeof(int64_t) + 4 * sizeof(int32_t)
cdef int EMPTY_STATUS_SOURCE = constants.ANY_SOURCE
cdef int EMPTY_STATUS_TAG = constants.ANY_TAG


@cython.binding(True)  # which gives the methods their signatures
cdef class BaseStatus:
    """The fields and methods of `Status`."""

    def __cinit__(self, status=None):
        if status is None:
            self._source, self._tag = EMPTY_STATUS_SOURCE, EMPTY_STATUS_TAG
        elif isinstance(status, BaseStatus):
            memcpy(&self._count, &(<BaseStatus>status)._count, STATUS_BYTES)
        else:
            raise TypeError(f"expected MPI.Status, got {type(status).__name__}")

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, &self._count, STATUS_BYTES, 0, flags)

    def __eq__(self, other):
        if not isinstance(other, BaseStatus):
            return NotImplemented
        return memcmp(&self._count, &(<BaseStatus>other)._count, STATUS_BYTES) == 0

    def __repr__(self):
        fields = ", ".join([f"{name}={getattr(self, name)}" for name in STATUS_FIELDS])
        return f"<MPI.Status {fields}>"

    def __reduce__(self):
        return type(self), (), self.__getstate__()

    def __getstate__(self):
        return pickle_formats.stamped({name: getattr(self, name) for name in STATUS_FIELDS})

    def __setstate__(self, state):
        for name, value in pickle_formats.status_fields(state).items():
            setattr(self, name, value)

    @property
    def source(self):
        """The sender's rank."""
        return self._source

    @source.setter
    def source(self, source):
        self._source = source

    @property
    def tag(self):
        """The message's tag."""
        return self._tag

    @tag.setter
    def tag(self, tag):
        self._tag = tag

    @property
    def error(self):
        """The operation's error code."""
        return self._error

    @error.setter
    def error(self, error):
        self._error = error

    @property
    def count(self):
        """The number of bytes received."""
        return self._count

    @count.setter
    def count(self, count):
        if operator.index(count) < 0:
            error = errors.MPIError(errors.ERR_COUNT, f"the count {count} is negative")
            raise hooks.accessor_failed(error, self)
        self._count = count

    @property
    def cancelled(self):
        """Whether the operation was cancelled."""
        return self._cancelled != 0

    @cancelled.setter
    def cancelled(self, flag):
        self._cancelled = bool(flag)

    def Get_source(self):
        """Return the sender's rank."""
        return self._source

    def Set_source(self, source):
        """Set the sender's rank."""
        self._source = source

    def Get_tag(self):
        """Return the message's tag."""
        return self._tag

    def Set_tag(self, tag):
        """Set the message's tag."""
        self._tag = tag

    def Get_error(self):
        """Return the operation's error code."""
        return self._error

    def Set_error(self, error):
        """Set the operation's error code."""
        self._error = error

    def Get_count(self, datatype=BYTE):
        """Return how many whole items of a datatype were received, or `UNDEFINED`."""
        return counts.count_of(datatype, self._count)

    def Get_elements(self, datatype):
        """Return how many of a datatype's basic elements were received, or `UNDEFINED`."""
        return counts.elements_of(datatype, self._count)

    def Set_elements(self, datatype, count):
        """Set the size, as a number of a datatype's basic elements."""
        self.count = counts.bytes_of_elements(datatype, count)

    def Is_cancelled(self):
        """Return whether the operation was cancelled."""
        return self._cancelled != 0

    def Set_cancelled(self, flag):
        """Set whether the operation was cancelled."""
        self._cancelled = bool(flag)

    def tomemory(self):
        """Return the status's own memory, as C integers."""
        return memoryview(self).cast("i")

    def py2f(self):
        """Return the status as `F_STATUS_SIZE` integers."""
        return memoryview(self).cast("i").tolist()

    @classmethod
    def f2py(cls, arg):
        """Return the status for a list from `py2f`."""
        status = cls.__new__(cls)
        memory = memoryview(status).cast("i")
        for place in range(F_STATUS_SIZE):
            memory[place] = arg[place]
        return status


# Unlike a compiled class, this can take the `__module__` by which pickle finds it.
class Status(BaseStatus):
    """The source, tag, size and outcome of a message.

    Args:
        status: Another status to copy.
    """

    __slots__ = ("__weakref__",)


cdef type status_class = Status


cdef BaseStatus new_status():
    return <BaseStatus>status_class.__new__(status_class)


cpdef fill_status(BaseStatus status, Operation operation):
    if status is None:
        return
    if operation is None:
        status._source, status._tag = EMPTY_STATUS_SOURCE, EMPTY_STATUS_TAG
        status._count = status._error = status._cancelled = 0
        return
    status._source, status._tag, status._count = operation.source, operation.tag, operation.nbytes
    status._cancelled = operation.cancelled
    if (error := operation.error) is None:
        status._error = 0
    else:
        status._error = int(error) if isinstance(error, errors.MPIError) else errors.ERR_OTHER


def receive_blocking(BaseStatus status, start, *args):
    cdef Operation operation = <Operation?>start(*args)
    wait_or_retract(operation)
    fill_status(status, operation)
    return operation.result()
