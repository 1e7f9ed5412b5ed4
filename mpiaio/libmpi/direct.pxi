"""Python's side of the direct calls: what they need of its objects, and what they hand back."""

cdef enum:
    FIRST_PROMOTED_SWEEP = 256
    MOST_PENDING_DESCRIBED = 1000


# ---- Communicators, datatypes and collectives ----

@cython.final
cdef class PlannedCall:
    cdef direct.Plan plan
    cdef PreparedCall prepared


@cython.final
@cython.no_gc_clear
cdef class PublishedComm:
    cdef direct.DirectComm record
    cdef Context context
    cdef CollectiveContextBase coll
    cdef list plans

    def __init__(self, int handle, Context context not None, CollectiveContextBase coll not None):
        self.context, self.coll, self.plans = context, coll, []
        self.record.handle, self.record.rank, self.record.size = handle, coll.rank, coll.size
        self.record.is_inter, self.record.reinterprets = coll.remote is not None, checks_are_off()
        self.record.messages = context.core_context
        self.record.collectives = coll.context.core_context
        self.record.spin_time, self.record.owner = spin_time, <void*>self
        direct.direct_publish_comm(&self.record)

    def __dealloc__(self):
        direct.direct_withdraw_comm(&self.record)
        for planned in self.plans or ():
            core.table_remove(&self.record.plans, &(<PlannedCall>planned).plan.entry)
        core.table_free(&self.record.plans)


@cython.final
cdef class PublishedType:
    cdef direct.DirectType record
    cdef CommittedType committed  # its handle keeps another type from getting the same integer


cdef dict published_types = {}  # by state
cdef list withdrawn_types = []  # freed, but perhaps still in use


cdef int withdraw_type(TypeState state) except -1:
    cdef PublishedType published = published_types.pop(state, None)
    if published is not None:
        direct.direct_withdraw_type(&published.record)
        with cython.critical_section(withdrawn_types):
            withdrawn_types[:] = [
                each for each in [*withdrawn_types, published]
                if core.load_acquire(&(<PublishedType>each).record.users)
            ]
    return 0


# The next three leave their errors to the general call, which meets them again.

cdef void open_direct_type(int handle) noexcept:
    cdef PublishedType published = PublishedType.__new__(PublishedType)
    cdef TypeState state
    try:
        state = type_with_handle(handle)
        published.committed = state.committed_type()
    except errors.MPIError:
        return
    published.record.handle, published.record.owner = handle, <void*>published
    published.record.is_predefined = state.contents is None or state.element is state
    published.record.is_run, published.record.typerep = state.typerep.is_run, &state.typerep.node
    published.record.contents = published.committed.in_bytes | FROM_COMPILED_CODE
    if published_types.setdefault(state, published) is published:
        direct.direct_publish_type(&published.record)


cdef void open_direct_comm(int handle) noexcept:
    try:
        note_compiled_thread()
        generated_calls["direct_calls"].publish(handle)
    except errors.MPIError:
        pass


cdef direct.Plan* plan_collective(
    direct.DirectComm* comm, direct.Collective collective, int64_t count, int datatype, int op,
    int root,
) noexcept:
    cdef PublishedComm published = <PublishedComm>comm.owner
    cdef PlannedCall planned = PlannedCall.__new__(PlannedCall)
    cdef PreparedCall prepared
    items = raw_buffer(LOWEST_ADDRESS, count, datatype)  # never read
    try:
        prepared = generated_calls["direct_calls"].PREPARERS[collective](
            published.coll, items, op, root
        )
        prepared.schedule.connect(published.coll.context)
    except errors.MPIError:
        return NULL
    planned.prepared, planned.plan.owner = prepared, <void*>prepared
    planned.plan.schedule = &prepared.schedule.core_schedule
    if prepared.reduction is not None:
        planned.plan.kernel = (<Reduction>prepared.reduction).kernel
        planned.plan.unit = (<Reduction>prepared.reduction).unit
    published.plans.append(planned)
    return &planned.plan


cdef void dispatch_for_direct() noexcept:
    dispatch(False)


# ---- Promotion ----

cdef object comm_that_started(const direct.Started* started, uint64_t context_id):
    """None if it has been freed since."""
    return generated_calls["direct_calls"].comm_with_context(started.comm, context_id)


cdef Operation promoted_message(const direct.Started* started, comm):
    cdef core.Request* request = started.request
    cdef Context context = None if comm is None else comm._state.context
    cdef Receive receive
    cdef Send send
    cdef BufferDescriptor desc = desc_over(
        &request.buffer, None if started.type == NULL else <object>started.type.owner
    )
    direct.stop_using_type(started)
    if request.kind == core.SEND:
        send = Send.__new__(Send)
        send.context_id, send.dest = request.header.context, started.rank
        send.desc, send.send_tag = desc, request.header.tag
        send.peer = None if context is None else context.peers[started.rank]
        send.adopt(request)
        return send
    receive = Receive.__new__(Receive)
    receive.context, receive.kind, receive.gives_status = context, core.RECEIVE, True
    receive.wanted_source, receive.wanted_tag = started.rank, request.header.tag
    receive.desc, receive.is_reserved = desc, request.detached
    return receive.follow(request)


cdef Operation promoted_call(const direct.Started* started, int count, comm):
    cdef PreparedCall prepared
    if started.plan != NULL:
        prepared = <PreparedCall>started.plan.owner
        return prepared.follow(prepared.coll, started.request)
    cdef Operation first = (
        from_nobody(True) if started.request == NULL else promoted_message(started, comm)
    )
    if count == 1 or started[1].request == NULL:
        return first
    return with_send(first, promoted_message(&started[1], comm))


cdef int finish_direct_call(
    const direct.CompiledCall* call, const direct.Started* started, int count, int64_t status
) noexcept:
    name, site, comm = call.entry.name.decode(), <intptr_t>call.site, None
    try:
        note_compiled_thread()
        comm = generated_calls["direct_calls"].comm_of(started.comm)
        operation = promoted_call(started, count, comm)
        name_waiting_call(call.entry.name + len("MPI_"))
        return generated_calls["direct_calls"].finish(site, operation, status)
    except BaseException as error:
        return generated_calls["failures"].code_for(error, name, site, (comm,))


cdef dict promoted_requests = {}  # their states, by handle
cdef Py_ssize_t promoted_sweep_at = FIRST_PROMOTED_SWEEP


cdef int sweep_promoted() except -1:
    """Free the handles of the requests that Python has taken over from C, and has ended."""
    global promoted_sweep_at
    if len(promoted_requests) >= promoted_sweep_at:
        for handle, state in promoted_requests.copy().items():
            if (<RequestState>state).is_taken_over and not (<RequestState>state).is_alive():
                release_request_handle(handle, state)
        promoted_sweep_at = max(FIRST_PROMOTED_SWEEP, 2 * len(promoted_requests))
    return 0


cdef RequestState promoted_state(int handle):
    cdef direct.Started started
    cdef RequestState state
    with promotion_lock:  # or a second thread would find it promoted, but not yet listed
        if not direct.direct_request_promote(handle, &started):
            if (state := promoted_requests.get(handle)) is None:
                raise errors.MPIError(errors.ERR_REQUEST, f"no object has handle {handle}")
            return state
        sweep_promoted()
        comm = comm_that_started(&started, started.request.header.context)
        state = used(request_for(promoted_message(&started, comm)))
        state.origin, promoted_requests[handle] = comm, state
        return state


cdef object promotion_lock = RLock()


cpdef request_of_handle(cls, int64_t handle, bint for_python=False):
    cdef RequestState state
    if handle == direct.SENT_ALREADY:
        state = used(request_for(DONE))
    elif handle == direct.RECEIVED_FROM_NOBODY:
        state = used(request_for(from_nobody(True)))
    elif direct.is_direct_request(handle):
        state = promoted_state(<int>handle)
        state.is_taken_over |= for_python
    else:
        state = (<HandleTable>request_handles).find(handle)
    cdef BaseRequest request = cls.__new__(cls)
    request.state, request._handle = state, <int>handle
    return request


cpdef release_request_handle(int handle, RequestState state):
    if not direct.is_direct_request(handle):
        if state is not NULL_REQUEST_STATE:
            (<HandleTable>request_handles).forget(state)
    elif promoted_requests.pop(handle, None) is not None:
        direct.direct_request_free(handle)


def pending_direct_messages():
    cdef direct.PendingMessage[MOST_PENDING_DESCRIBED] found
    cdef int index, count = direct.direct_requests_pending(found, MOST_PENDING_DESCRIBED)
    return [
        (found[index].is_send, found[index].context, found[index].rank, found[index].tag)
        for index in range(count)
    ]
