"""The C handles of MPI objects: where a Python object keeps one, and how they are allocated."""


cdef extern from "mpiaio/core/matching.h":
    ctypedef struct LeaseEntry "Entry":
        pass

    ctypedef struct LeaseIndex "Table":
        pass

    void index_lease "table_add" (LeaseIndex*, LeaseEntry*, void*, int, uint64_t key, int, int)
    void unindex_lease "table_remove" (LeaseIndex*, LeaseEntry*)
    void* find_lease "table_first" (LeaseIndex*, uint64_t key, int, int)
    void* allocate_record(size_t)

cdef extern from "structmember.h":
    """
    /* The interpreter reads a member without a call, unlike an attribute that Cython declares. */
    static PyObject* mpiaio_state_member(PyTypeObject* type, Py_ssize_t offset) {
        static PyMemberDef member = {"_state", T_OBJECT_EX, 0, READONLY};
        member.offset = offset;
        return PyDescr_NewMember(type, &member);
    }
    """
    object state_member "mpiaio_state_member" (PyTypeObject*, Py_ssize_t offset)


cdef enum:
    FIRST_HANDLE_SWEEP = 256


# One state's claim on a C handle. When its last holder has gone, it waits for the next state.
cdef struct Lease:
    LeaseEntry by_state, by_handle
    Lease* next_vacant
    PyObject* state  # borrowed from the holders; NULL while vacant
    Py_ssize_t holders  # the Python objects of the state, and the table if it has pinned it
    int handle
    bint is_pinned, is_freed, is_predefined


cdef class HandleBase:
    """The start of every MPI object: `{PyObject_HEAD; int handle; unsigned flags}`.

    That is mpi4py's layout, and extensions such as netCDF4 read the handle straight from it. So
    this class must have no `cdef` method, whose table would go ahead of the fields. A subclass may.
    """

    cdef public int _handle
    cdef unsigned _flags


@cython.no_gc_clear  # the lease borrows `state`, so a cycle is broken at the state instead
cdef class BoundHandle(HandleBase):
    cdef object state  # Python reads it as `_state`, which `define_state_member` finds by `lease`
    cdef Lease* lease
    cdef HandleTable table
    cdef object __weakref__

    def __dealloc__(self):
        if self.lease != NULL:
            with cython.critical_section(self.table):
                self.table.leave(self.lease)

    @classmethod
    def _wrap(cls, state):
        return new_handle(cls, <HandleTable?>cls._integers, state)

    @classmethod
    def _checked(cls, argument):
        if not isinstance(argument, cls._kind):
            raise TypeError(f"expected MPI.{cls.__name__}, got {type(argument).__name__}")
        return argument

    @classmethod
    def _state_of(cls, argument):
        return live_state(argument if type(argument) is cls else cls._checked(argument))

    def _bind(self, state):
        bind_handle(self, state)

    def _live(self):
        return live_state(self)

    def _is_predefined(self):
        return self.lease.is_predefined

    def _freeable(self):
        return freeable_state(self)

    def _make_null(self):
        bind_handle(self, self.table.null)

    def _release(self):
        state = freeable_state(self)
        self.table.forget(state)
        bind_handle(self, self.table.null)
        return state

    def __bool__(self):
        return self.state is not self.table.null


cdef tuple NO_ARGS = ()


cdef inline BoundHandle new_handle(cls, HandleTable table, state):
    cdef BoundHandle handle = (<PyTypeObject*>BoundHandle).tp_new(cls, <PyObject*>NO_ARGS, NULL)
    handle.table = table
    bind_handle(handle, state)
    return handle


cdef int define_state_member(BoundHandle sample) except -1:
    cdef PyTypeObject* kind = Py_TYPE(sample)
    member = state_member(kind, <char*>&sample.lease - sizeof(void*) - <char*><PyObject*>sample)
    return define_member(kind, "_state", member)


define_state_member(BoundHandle())


cdef inline object live_state(BoundHandle handle):
    with cython.critical_section(handle):
        state = handle.state
    if state is handle.table.null:
        raise handle._null_error()
    return state


cdef inline object freeable_state(BoundHandle handle):
    if handle.lease.is_predefined:
        raise handle._predefined_error(live_state(handle))
    return live_state(handle)


cdef int bind_handle(BoundHandle handle, state) except -1:
    cdef Lease* lease
    with cython.critical_section(handle.table, handle):
        _previous = handle.state  # dropping it can run any code, so that waits for the return
        lease = handle.table.join(state)
        if handle.lease != NULL:
            handle.table.leave(handle.lease)
        handle.lease, handle._handle, handle.state = lease, lease.handle, state
    return 0


@cython.final
@cython.no_gc_clear  # handles use their table as they go
cdef class HandleTable:
    # Leases change only in a critical section on the table, in which no Python code runs.

    cdef readonly int error_class
    cdef object null, is_spent
    cdef Py_ssize_t sweep_at
    cdef int64_t next_unused, last_unused
    cdef LeaseIndex by_state, by_handle
    cdef Lease* vacant
    cdef dict pinned  # by handle, the states that the table keeps alive

    def __init__(self, error_class, null=None, is_spent=None):
        self.error_class, self.null, self.is_spent = error_class, null, is_spent
        self.next_unused = constants.FIRST_HANDLES[error_class]
        self.last_unused = self.next_unused | constants.HANDLE_INDEX_MASK
        self.sweep_at, self.pinned = FIRST_HANDLE_SWEEP, {}

    def predefine(self, state, name):
        cdef uint32_t handle = <int64_t>constants.PREDEFINED_HANDLES[name]
        with cython.critical_section(self):
            self.add_vacant(handle)
            self.vacant.is_predefined = True
            self.hold(state)

    def pin(self, state):
        self.sweep()
        with cython.critical_section(self):
            return self.hold(state).handle

    cpdef forget(self, state):
        cdef Lease* lease
        with cython.critical_section(self):
            lease = <Lease*>find_lease(&self.by_state, <uintptr_t><void*>state, 0, 0)
            if lease != NULL:
                lease.is_freed = True
                self.unpin(lease)

    def unpin_all(self):
        cdef Lease* lease
        for state in self.pinned.copy().values():
            with cython.critical_section(self):
                lease = <Lease*>find_lease(&self.by_state, <uintptr_t><void*>state, 0, 0)
                if lease != NULL and not lease.is_predefined:
                    self.unpin(lease)

    cdef int unpin(self, Lease* lease) except -1:
        if lease.is_pinned:
            del self.pinned[lease.handle]  # the caller still refers to the state
            lease.is_pinned = False
            self.leave(lease)
        return 0

    def state_of(self, handle):
        handle = operator.index(handle)
        if -(2**63) <= handle < 2**64:  # the real mpi4py gives a negative one as unsigned
            return self.find(handle if handle < 2**63 else handle - 2**64)
        raise self.unknown(handle)

    cdef object find(self, int64_t handle, bint even_if_freed=False):
        cdef Lease* lease
        if handle == <int32_t>handle or handle == <uint32_t>handle:
            with cython.critical_section(self):
                lease = <Lease*>find_lease(&self.by_handle, <uint32_t>handle, 0, 0)
                if lease != NULL and lease.state != NULL and (even_if_freed or not lease.is_freed):
                    return <object>lease.state
        raise self.unknown(handle)

    cdef unknown(self, handle):
        return errors.MPIError(self.error_class, f"no object has handle {handle}")

    cdef void add_vacant(self, uint32_t handle) noexcept:
        cdef Lease* lease = <Lease*>allocate_record(sizeof(Lease))
        lease.handle, lease.next_vacant, self.vacant = <int>handle, self.vacant, lease
        index_lease(&self.by_handle, &lease.by_handle, lease, 0, handle, 0, 0)

    cdef Lease* join(self, state) except NULL:
        """Count one more holder of a state's lease, which the first one makes."""
        cdef Lease* lease = <Lease*>find_lease(&self.by_state, <uintptr_t><void*>state, 0, 0)
        if lease == NULL:
            if self.vacant == NULL:
                if self.next_unused > self.last_unused:
                    raise errors.MPIError(errors.ERR_NO_MEM, "every handle of this kind is in use")
                self.add_vacant(self.next_unused)
                self.next_unused += 1
            lease = self.vacant
            self.vacant, lease.state, lease.is_freed = lease.next_vacant, <PyObject*>state, False
            index_lease(&self.by_state, &lease.by_state, lease, 0, <uintptr_t>lease.state, 0, 0)
        lease.holders += 1
        return lease

    cdef void leave(self, Lease* lease) noexcept:
        lease.holders -= 1
        if lease.holders == 0:
            unindex_lease(&self.by_state, &lease.by_state)
            lease.state, lease.next_vacant, self.vacant = NULL, self.vacant, lease

    cdef Lease* hold(self, state) except NULL:
        """Make the table itself a holder, unless it is one."""
        cdef Lease* lease = self.join(state)
        try:
            if not lease.is_pinned:
                self.pinned[lease.handle] = state
                lease.is_pinned, lease.is_freed, lease.holders = True, False, lease.holders + 1
        finally:
            self.leave(lease)
        return lease

    cdef int sweep(self) except -1:
        if self.is_spent is not None and len(self.pinned) >= self.sweep_at:
            for state in self.pinned.copy().values():
                if self.is_spent(state):
                    self.forget(state)
            self.sweep_at = max(FIRST_HANDLE_SWEEP, 2 * len(self.pinned))
        return 0


def skipped_once_finalized(method):
    @cython.binding(True)  # so that it can take the method's name and docstring
    def call(BoundHandle self not None):
        if not self._finalized:
            method(self)
        elif not self.lease.is_predefined:
            bind_handle(self, self.table.null)

    return call
