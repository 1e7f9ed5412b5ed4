"""The compiled part of `Status`, and filling one in from a completed operation."""

cdef tuple STATUS_FIELDS = ("source", "tag", "error", "count", "cancelled")
cdef Py_ssize_t STATUS_BYTES = constants.F_STATUS_SIZE * sizeof(int32_t)
cdef type status_class = None
cdef int EMPTY_STATUS_SOURCE = constants.ANY_SOURCE
cdef int EMPTY_STATUS_TAG = constants.ANY_TAG


cdef inline int64_t status_count(BaseStatus status) noexcept:
    return <int64_t>(status._count_hi_and_cancelled >> 1) << 32 | status._count_lo


cdef inline bint status_is_cancelled(BaseStatus status) noexcept:
    return status._count_hi_and_cancelled & 1


cdef inline void set_status_size(BaseStatus status, int64_t count, bint cancelled) noexcept:
    status._count_lo = <uint32_t>count
    status._count_hi_and_cancelled = <uint32_t>(count >> 32) << 1 | (cancelled != 0)


@cython.binding(True)  # which gives the methods their signatures
cdef class BaseStatus:
    """The fields of `Status`, and those of its methods that take no datatype."""

    # MPICH's `MPI_Status`, which `tomemory` exposes. The second field has the count's upper 31 bits
    # above the flag.
    cdef uint32_t _count_lo, _count_hi_and_cancelled
    cdef int32_t _source, _tag, _error
    cdef void* padding  # extensions refuse a class that is smaller than mpi4py's

    def __cinit__(self, status=None):
        if status is None:
            self._source, self._tag = EMPTY_STATUS_SOURCE, EMPTY_STATUS_TAG
        elif isinstance(status, BaseStatus):
            memcpy(&self._count_lo, &(<BaseStatus>status)._count_lo, STATUS_BYTES)
        else:
            raise TypeError(f"expected MPI.Status, got {type(status).__name__}")

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, &self._count_lo, STATUS_BYTES, 0, flags)

    def __eq__(self, other):
        if not isinstance(other, BaseStatus):
            return NotImplemented
        return memcmp(&self._count_lo, &(<BaseStatus>other)._count_lo, STATUS_BYTES) == 0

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
        return status_count(self)

    @count.setter
    def count(self, count):
        if operator.index(count) < 0:
            error = errors.MPIError(errors.ERR_COUNT, f"the count {count} is negative")
            raise hooks.accessor_failed(error, self)
        set_status_size(self, count, status_is_cancelled(self))

    @property
    def cancelled(self):
        """Whether the operation was cancelled."""
        return status_is_cancelled(self)

    @cancelled.setter
    def cancelled(self, flag):
        set_status_size(self, status_count(self), flag)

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

    def Is_cancelled(self):
        """Return whether the operation was cancelled."""
        return status_is_cancelled(self)

    def Set_cancelled(self, flag):
        """Set whether the operation was cancelled."""
        set_status_size(self, status_count(self), flag)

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
        for place in range(constants.F_STATUS_SIZE):
            memory[place] = arg[place]
        return status


cdef BaseStatus new_status():
    global status_class
    if status_class is None:
        status_class = callbacks.status_class
    return <BaseStatus>status_class.__new__(status_class)


cpdef fill_status(BaseStatus status, Operation operation):
    if status is None:
        return
    if operation is None:
        status._source, status._tag = EMPTY_STATUS_SOURCE, EMPTY_STATUS_TAG
        status._count_lo = status._count_hi_and_cancelled = status._error = 0
        return
    with cython.critical_section(operation):  # another thread may be withdrawing it
        status._source, status._tag, error = operation.source, operation.tag, operation.error
        set_status_size(status, operation.nbytes, operation.cancelled)
    if error is None:
        status._error = 0
    else:
        status._error = int(error) if isinstance(error, errors.MPIError) else errors.ERR_OTHER


def receive_blocking(BaseStatus status, start, *args):
    return block_for_receive(<Operation?>start(*args), status)


cdef block_for_receive(Operation operation, BaseStatus status):
    wait_or_withdraw(operation)
    fill_status(status, operation)
    return operation.result()
