"""The C handles of MPI objects: where a Python object keeps one, and how they are allocated."""


cdef enum:
    FIRST_HANDLE_SWEEP = 256


cdef inline int as_c_handle(int64_t value) noexcept:
    return <int><uint32_t>value


cdef class HandleBase:
    """The start of every MPI object: `{PyObject_HEAD; int handle; unsigned flags}`.

    That is mpi4py's layout, and extensions such as netCDF4 read the handle straight from it. So
    this class must have no `cdef` method, whose table would go ahead of the fields. A subclass may.
    """

    cdef public int _handle
    cdef unsigned _flags


@cython.final
@cython.no_gc_clear  # __dealloc__ needs the fields; a cycle is broken at the handle or the state
cdef class HandleLease:
    """One state's claim on its C handle, which every Python object of that state refers to.

    The handle is allocated again only when the lease has gone. So an alias that outlives `Free`
    never has the handle of some other object, and an object that is dropped without `Free` still
    gives its handle back.
    """

    cdef HandleTable table
    cdef object state, key, weak
    cdef int handle
    cdef bint freed
    cdef object __weakref__

    def __dealloc__(self):
        if self.table is not None:
            self.table.reclaim(self.handle, self.key, self.weak)


@cython.final
@cython.no_gc_clear  # leases use their table as they go
cdef class HandleTable:
    """The C handles of one kind of object.

    Args:
        error_class: The kind's error class, such as `ERR_COMM`. An unknown handle raises it.
        is_spent: For objects that end without a call to `forget`: tells that one has ended.
    """

    cdef readonly int error_class
    cdef object is_spent, unused
    cdef Py_ssize_t sweep_at
    cdef list reusable
    cdef dict by_state, by_handle  # weak references to the leases; the first is by id(state)
    cdef dict pinned  # by handle, the leases that the table keeps alive

    def __init__(self, error_class, is_spent=None):
        self.error_class, self.is_spent, self.sweep_at = error_class, is_spent, FIRST_HANDLE_SWEEP
        self.unused = itertools.count(constants.FIRST_HANDLES[error_class])
        self.reusable, self.by_state, self.by_handle, self.pinned = [], {}, {}, {}

    def predefine(self, state, name):
        """Give a state the handle of the constant `MPI.<name>`, for good."""
        cdef HandleLease lease = self.add(state, as_c_handle(constants.PREDEFINED_HANDLES[name]))
        self.pinned[lease.handle] = lease

    def bind(self, HandleBase target not None, state):
        """Make `target` a Python object of this state: set its `_handle`, `_state` and `_lease`."""
        cdef HandleLease lease = self.lease_of(state)
        target._handle, target._state, target._lease = lease.handle, state, lease

    def pin(self, state):
        """Return a state's handle, which now keeps the state alive until `forget`, as in C."""
        cdef HandleLease lease = self.lease_of(state)
        if lease.handle not in self.pinned:
            self.sweep()
            lease.freed = False
            self.pinned[lease.handle] = lease
        return lease.handle

    def forget(self, state):
        """The object was freed, so its handle no longer leads to it."""
        cdef HandleLease lease = live_lease(self.by_state, handle_key_of(state))
        if lease is not None:
            lease.freed = True
            self.pinned.pop(lease.handle, None)

    def state_of(self, handle):
        """Return the state with a handle, which may be given with or without its sign."""
        cdef HandleLease lease = None
        handle = operator.index(handle)
        if -(2**31) <= handle < 2**32:
            lease = live_lease(self.by_handle, as_c_handle(handle))
        if lease is None or lease.freed:
            raise errors.MPIError(self.error_class, f"no object has handle {handle}")
        return lease.state

    cdef HandleLease lease_of(self, state):
        cdef HandleLease lease = live_lease(self.by_state, handle_key_of(state))
        return self.add(state, self.allocate()) if lease is None else lease

    cdef int allocate(self) except? -1:
        with cython.critical_section(self):
            if self.reusable:
                return self.reusable.pop()
            handle = next(self.unused)
        if handle & ~constants.HANDLE_INDEX_MASK != (
            constants.FIRST_HANDLES[self.error_class] & ~constants.HANDLE_INDEX_MASK
        ):
            raise errors.MPIError(errors.ERR_NO_MEM, "every handle of this kind is in use")
        return as_c_handle(handle)

    cdef HandleLease add(self, state, int handle):
        # Allocating can start a collection, which can run any thread. So the lease is made first,
        # and is dropped again if another thread has given the state one meanwhile.
        cdef HandleLease earlier, lease = HandleLease.__new__(HandleLease)
        lease.state, lease.key, lease.handle = state, handle_key_of(state), handle
        lease.weak, lease.table = PyWeakref_NewRef(lease, None), self
        with cython.critical_section(self):
            earlier = live_lease(self.by_state, lease.key)
            if earlier is None:
                self.by_state[lease.key] = self.by_handle[handle] = lease.weak
        return lease if earlier is None else earlier

    cdef int reclaim(self, int handle, key, weak) except -1:
        with cython.critical_section(self):
            if self.by_state.get(key) is weak:  # else the state has a newer lease already
                del self.by_state[key]
            self.by_handle.pop(handle, None)
            self.reusable.append(handle)
        return 0

    cdef int sweep(self) except -1:
        cdef HandleLease lease
        if self.is_spent is not None and len(self.pinned) >= self.sweep_at:
            for lease in self.pinned.copy().values():
                if self.is_spent(lease.state):
                    self.forget(lease.state)
            self.sweep_at = max(FIRST_HANDLE_SWEEP, 2 * len(self.pinned))
        return 0


cdef inline object handle_key_of(state):
    """`id(state)`, without the call."""
    return <size_t><void*>state


cdef inline HandleLease live_lease(dict leases, key):
    weak = leases.get(key)
    return None if weak is None else <HandleLease>weak()
