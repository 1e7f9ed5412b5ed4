"""Python's side of the direct calls: what they need of its objects, and what they hand back."""

cdef enum:
    FIRST_PROMOTED_SWEEP = 256
    MOST_PENDING_DESCRIBED = 1000


# ---- Communicators, datatypes and collectives ----

@cython.final
cdef class PlannedCall:
    cdef direct.Plan plan
    cdef PreparedCall prepared


cdef class PublishedObject:
    # It holds one of the object's handles, so no other object gets the same integer meanwhile.
    cdef direct.Published* header


@cython.final
@cython.no_gc_clear
cdef class PublishedComm(PublishedObject):
    cdef direct.DirectComm record
    cdef object comm
    cdef Context context
    cdef CollectiveContextBase coll
    cdef list plans

    def __dealloc__(self):
        for planned in self.plans or ():
            core.table_remove(&self.record.plans, &(<PlannedCall>planned).plan.entry)
        core.table_free(&self.record.plans)


@cython.final
cdef class PublishedType(PublishedObject):
    cdef direct.DirectType record
    cdef CommittedType committed


cdef dict published_objects = {}  # by state
cdef list withdrawn_objects = []  # freed, but perhaps still in use
cdef Py_ssize_t withdrawn_sweep_at = 0


cdef int publish(PublishedObject published, direct.Published* header, int handle, state) except -1:
    published.header, header.handle, header.owner = header, handle, <void*>published
    if published_objects.setdefault(state, published) is published:
        direct.direct_publish(header)
    return 0


cpdef withdraw_from_direct_calls(state):
    global withdrawn_sweep_at
    cdef PublishedObject published = published_objects.pop(state, None)
    if published is None:
        return
    direct.direct_withdraw(published.header)
    with cython.critical_section(withdrawn_objects):
        withdrawn_objects.append(published)
        if len(withdrawn_objects) >= withdrawn_sweep_at:
            withdrawn_objects[:] = [
                each for each in withdrawn_objects
                if core.load_acquire(&(<PublishedObject>each).header.users)
            ]
            withdrawn_sweep_at = 2 * len(withdrawn_objects)


# The next three leave their errors to the general call, which meets them again.

cdef void open_direct_type(int handle) noexcept:
    cdef PublishedType published = PublishedType.__new__(PublishedType)
    cdef TypeState state
    try:
        state = type_with_handle(handle)
        if state.extra_handles < 0:  # it is freed already, so nothing would withdraw it
            return
        published.committed = state.committed_type()
    except errors.MPIError:
        return
    published.record.is_predefined = state.contents is None or state.element is state
    published.record.is_run, published.record.typerep = state.typerep.is_run, &state.typerep.node
    published.record.contents = published.committed.in_bytes | FROM_COMPILED_CODE
    publish(published, &published.record.published, handle, state)


cdef void open_direct_comm(int handle) noexcept:
    cdef PublishedComm published = PublishedComm.__new__(PublishedComm)
    cdef direct.DirectComm* record = &published.record
    if message_hooks:
        return
    try:
        note_compiled_thread()
        published.comm = object_of(generated_calls["Comm"], handle)
        state = published.comm._live()
    except errors.MPIError:
        return
    published.context, published.coll, published.plans = state.context, state.coll, []
    record.rank, record.size = published.coll.rank, published.coll.size
    record.is_inter, record.reinterprets = published.coll.remote is not None, checks_are_off()
    record.messages = published.context.core_context
    record.collectives, record.spin_time = published.coll.context.core_context, spin_time
    publish(published, &record.published, handle, state)


cdef direct.Plan* plan_collective(
    direct.DirectComm* comm, direct.Collective collective, int64_t count, int datatype, int op,
    int root,
) noexcept:
    cdef PublishedComm published = <PublishedComm>comm.published.owner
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

cdef Operation promoted_message(const direct.Started* started):
    cdef core.Request* request = started.request
    cdef Context context = (<PublishedComm>started.comm.owner).context
    cdef Receive receive
    cdef Send send
    cdef BufferDescriptor desc = desc_over(
        &request.buffer, None if started.type == NULL else <object>started.type.owner
    )
    if request.kind == core.SEND:
        send = Send.__new__(Send)
        send.context_id, send.dest = request.header.context, started.rank
        send.desc, send.send_tag = desc, request.header.tag
        send.peer = context.peers[started.rank]
        send.adopt(request)
        return send
    receive = Receive.__new__(Receive)
    receive.context, receive.kind, receive.gives_status = context, core.RECEIVE, True
    receive.wanted_source, receive.wanted_tag = started.rank, request.header.tag
    receive.desc, receive.is_reserved = desc, request.detached
    return receive.follow(request)


cdef Operation promoted_call(const direct.Started* started, int count):
    cdef PreparedCall prepared
    if started.plan != NULL:
        prepared = <PreparedCall>started.plan.owner
        return prepared.follow(prepared.coll, started.request)
    cdef Operation first = (
        from_nobody(True) if started.request == NULL else promoted_message(started)
    )
    if count == 1 or started[1].request == NULL:
        return first
    return with_send(first, promoted_message(&started[1]))


cdef int finish_direct_call(
    const direct.CompiledCall* call, const direct.Started* started, int count, int64_t status
) noexcept:
    cdef int index
    cdef PublishedComm published = <PublishedComm>started.comm.owner
    name, site = call.entry.name.decode(), <intptr_t>call.site
    try:
        note_compiled_thread()
        operation = promoted_call(started, count)
        for index in range(count):
            direct.count_user(&started[index], -1)
        name_waiting_call(call.entry.name + len("MPI_"))
        return generated_calls["direct_calls"].finish(site, operation, status)
    except BaseException as error:
        return generated_calls["failures"].code_for(error, name, site, (published.comm,))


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
        state = used(request_for(promoted_message(&started)))
        state.origin, promoted_requests[handle] = (<PublishedComm>started.comm.owner).comm, state
        direct.count_user(&started, -1)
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
        return
    with cython.critical_section(promoted_requests):
        if promoted_requests.get(handle) is state:  # or another thread has released it
            del promoted_requests[handle]
            direct.direct_request_free(handle)


def pending_direct_messages():
    cdef direct.PendingMessage[MOST_PENDING_DESCRIBED] found
    cdef int index, count = direct.direct_requests_pending(found, MOST_PENDING_DESCRIBED)
    return [
        (found[index].is_send, found[index].context, found[index].rank, found[index].tag)
        for index in range(count)
    ]
