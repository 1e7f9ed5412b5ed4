"""Schedules for the core, and the collective contexts that keep them."""

cdef int NO_ROOT = constants.UNDEFINED  # which differs from ROOT and PROC_NULL
globals()["NO_ROOT"] = NO_ROOT


# How a call's signature gives its operation. The codes between these are the predefined operations.
cpdef enum:
    NO_OP = 0
    USER_OP = 254  # and one more if it commutes


cpdef enum Action:
    SEND = core.STEP_SEND
    RECEIVE = core.STEP_RECEIVE
    RECEIVE_REDUCE = core.STEP_RECEIVE_REDUCE
    WAIT = core.STEP_WAIT
    WAIT_FOR_RECEIVES = core.STEP_WAIT_FOR_RECEIVES
    COPY = core.STEP_COPY
    REDUCE = core.STEP_REDUCE
    SCRATCH = core.STEP_SCRATCH
    ITEMS = core.STEP_ITEMS
    BYTES = core.STEP_BYTES
    RELEASE = core.STEP_RELEASE
    PROPOSE = core.STEP_PROPOSE


cdef object call_numbers = itertools.count()


cdef class CollectiveCallBase:
    cdef uint64_t number
    cdef public bint sized
    cdef public Layout layout, send_layout
    cdef public CollectiveCallBase in_place

    def __cinit__(self):
        self.number = next(call_numbers)


@cython.final
@cython.no_gc
cdef class Schedule:
    cdef readonly str name
    cdef readonly int root
    cdef bytes encoded_name
    cdef core.Schedule core_schedule
    cdef core.Entry entry  # in the cache that built it
    cdef Schedule older  # the one that the same cache built before it
    cdef uint64_t connected_on  # the context on which it last ran

    def __cinit__(
        self, str name not None, int root, steps, temporaries, signature, idle, exact, objects
    ):
        self.name, self.encoded_name, self.root = name, name.encode(), root
        cdef core.Step* step = <core.Step*>PyMem_Malloc(len(steps) * sizeof(core.Step))
        if step == NULL:
            raise MemoryError
        self.core_schedule = core.Schedule(
            self.encoded_name, step, len(steps), 0, temporaries, signature, idle, exact, objects
        )
        for action, slot, peer, operand, other, start, stop, pieces in steps:
            step[0] = core.Step(action, slot, peer, operand, other, start, stop, pieces)
            if step.action in (core.STEP_SEND, core.STEP_RECEIVE, core.STEP_RECEIVE_REDUCE):
                self.core_schedule.last_message = step - self.core_schedule.steps
            step += 1

    def __dealloc__(self):
        PyMem_Free(self.core_schedule.steps)

    @property
    def signature(self):
        return self.core_schedule.signature

    cdef inline int connect(self, Context context) except -1:
        cdef int64_t index
        if self.connected_on != context.id:
            for index in range(self.core_schedule.count):
                if self.core_schedule.steps[index].action == core.STEP_SEND:
                    context.connect(self.core_schedule.steps[index].peer)
            self.connected_on = context.id
        return 0


cdef extern from *:
    int leading_zeros "__builtin_clzll" (unsigned long long)


@cython.no_gc_clear
cdef class ScheduleCacheBase:
    cdef core.Table table  # its keys need no Python object, unlike a dict's
    cdef Schedule newest  # the table holds no references, so this chain keeps the schedules alive

    def __dealloc__(self):
        cdef Schedule schedule
        while (schedule := self.newest) is not None:
            core.table_remove(&self.table, &schedule.entry)
            self.newest, schedule.older = schedule.older, None
        core.table_free(&self.table)

    def get(self, CollectiveCallBase call not None, int root, int64_t nbytes, int op):
        return self.schedule_for(call, root, nbytes, op)

    @cython.final
    cdef Schedule schedule_for(self, CollectiveCallBase call, int root, int64_t nbytes, int op):
        cdef int size_class = 64 - leading_zeros(nbytes) if nbytes > 0 else 0
        cdef uint64_t key = call.number << 8 | op
        cdef Schedule schedule
        cdef void* found
        with cython.critical_section(self):
            if (found := core.table_first(&self.table, key, root, size_class)) != NULL:
                return <Schedule>found
        schedule = <Schedule?>self.build(call, root, size_class, op)
        with cython.critical_section(self):  # two threads may add equal ones, which does no harm
            schedule.older, self.newest = self.newest, schedule
            core.table_add(&self.table, &schedule.entry, <void*>schedule, 0, key, root, size_class)
        return schedule


cdef int ROOT = constants.ROOT


cdef struct Role:
    bint is_root
    bint is_served  # it is among those that the root sends to or receives from


cdef class CollectiveContextBase:
    cdef readonly Context context
    cdef public ScheduleCacheBase schedules
    cdef readonly int rank, size, partners
    cdef readonly tuple local, remote
    cdef uint64_t parent_id, maker  # the context in whose order it was made, and by which task

    def __init__(self, Context context not None, int rank, tuple local not None, tuple remote):
        self.context, self.rank, self.local, self.remote = context, rank, local, remote
        self.size, self.partners = len(local), len(local if remote is None else remote)

    @cython.final
    cdef inline Role role_for(self, int64_t root) except *:
        if 0 <= root < self.partners:
            return Role(self.remote is None and root == self.rank, True)
        if self.remote is not None and (root == ROOT or root == PROC_NULL):
            return Role(root == ROOT, False)
        raise errors.bad_root(root, self.partners, self.remote is not None)

    def made_from(self, CollectiveContextBase parent not None):
        self.parent_id, self.maker = parent.context.id, calling_task()
        return self

    def role(self, root):
        cdef Role role = self.role_for(integer_of(root))
        return role.is_root, role.is_served

    def prepare_reduction(
        self, call, BufferDescriptor source not None, BufferDescriptor target not None,
        Reduction reduction,
    ):
        return with_operands(self, source, target).reducing(call, NO_ROOT, reduction)

    def abort(self, error):
        cdef core.Failure* failure = failure_of(error)
        core.collective_abort(self.context.core_context, failure)
        core.failure_release(failure)
        dispatch(False)
        return error

    def await_members(self, uint64_t signature):
        # A dissemination barrier. In each round a rank asks one member, and posts the receive that
        # answers another. It never waits for that receive: the other may not be asking.
        cdef Context context = self.context
        cdef int distance = 1, asked
        cdef Send send
        cdef list receives = []
        try:
            while distance < context.size:
                asked = (context.rank + distance) % context.size
                context.connect(asked)
                send = Send.__new__(Send)
                send.context_id, send.peer, send.dest = context.id, context.peers[asked], asked
                send.request = core.collective_ask(
                    context.core_context, core.Call(signature, 0, False), asked
                )
                send.send_tag = send.request.header.tag
                send.adopt(send.request)
                asking = (context.rank + context.size - distance) % context.size
                receives.append(context.recv(Block(0), asking, send.send_tag))
                wait(send)  # it fails only if that member has gone, which later calls report
                distance *= 2
        finally:
            for receive in receives:  # the message of another call is evidence of a mismatch
                receive.withdraw()

    def take_sequence_number(self, uint64_t signature):
        cdef int64_t sequence
        error = take_error(
            core.collective_skip(
                self.context.core_context, core.Call(signature, 0, False), &sequence
            )
        )
        dispatch(False)
        if error is not None:
            raise error
        return sequence


cdef inline CollectiveContextBase usable(coll):
    if not isinstance(coll, CollectiveContextBase):
        coll.context  # a null communicator has `NULL_COLL`, whose attributes raise ERR_COMM
    return <CollectiveContextBase?>coll
