"""What is pending in the engine, for diagnosis and for the end of a communicator.

The core's visitors run under its mutex, where nothing may run Python. So they only fill an array,
and are run again if it was too short.
"""


cdef struct Found:
    void* items
    size_t count, room


cdef struct Envelope:
    core.Header header
    uint64_t arrival
    int rank
    char[65] job


cdef int make_room(Found* found, size_t item_size) except -1:
    found.room, found.count = 2 * found.count + 16, 0
    cdef void* items = PyMem_Realloc(found.items, found.room * item_size)
    if items == NULL:
        raise MemoryError
    found.items = items
    return 0


cdef void note_owner(void* owner, void* argument) noexcept:
    cdef Found* found = <Found*>argument
    if found.count < found.room:
        Py_XINCREF(<PyObject*>owner)
        (<PyObject**>found.items)[found.count] = <PyObject*>owner
    found.count += 1


cdef list pending_in(core.Context* context):
    cdef Found found = Found(NULL, 0, 0)
    cdef size_t index
    try:
        while True:
            make_room(&found, sizeof(PyObject*))
            core.engine_visit_owners(engine, context, note_owner, &found)
            owners = []
            for index in range(min(found.count, found.room)):
                owners.append(<object>(<PyObject**>found.items)[index])
                Py_XDECREF((<PyObject**>found.items)[index])
            if found.count <= found.room:
                return owners
    finally:
        PyMem_Free(found.items)


def pending_operations():
    return pending_in(NULL)


cdef void note_envelope(const core.Message* message, void* argument) noexcept:
    cdef Found* found = <Found*>argument
    cdef Envelope* envelope = <Envelope*>found.items + found.count
    if found.count < found.room:
        envelope.header, envelope.arrival = message.header, message.arrival
        envelope.rank = message.peer.rank
        strcpy(envelope.job, message.peer.job)
    found.count += 1


cdef class UnexpectedMessage:
    cdef readonly object context_id, source, tag, nbytes, signature, sender_job, sender_rank


def unexpected_messages():
    cdef Found found = Found(NULL, 0, 0)
    cdef Envelope envelope
    cdef UnexpectedMessage message
    cdef dict by_arrival = {}
    try:
        while found.items == NULL or found.count > found.room:
            make_room(&found, sizeof(Envelope))
            core.engine_visit_unexpected(engine, note_envelope, &found)
        for envelope in (<Envelope*>found.items)[:found.count]:
            by_arrival[envelope.arrival] = message = UnexpectedMessage()
            message.context_id = envelope.header.context
            message.signature = envelope.header.signature
            message.source, message.tag = envelope.header.source, envelope.header.tag
            message.nbytes = envelope.header.size
            message.sender_job, message.sender_rank = envelope.job.decode(), envelope.rank
    finally:
        PyMem_Free(found.items)
    return [by_arrival[arrival] for arrival in sorted(by_arrival)]


def unread_mismatch():
    return take_error(core.engine_unread_failure(engine))


def largest_stranded_group():
    return core.engine_stranded(engine)


def fail_stranded(error):
    cdef core.Failure* failure = failure_of(error)
    core.engine_fail_stranded(engine, failure)
    core.failure_release(failure)
    dispatch(False)
