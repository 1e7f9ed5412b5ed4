"""Sends, receives and probes in one matching context."""

cdef object decode_function = decode  # which spares each receive a look-up
cdef int PROC_NULL = constants.PROC_NULL
cdef int64_t LARGEST_TAG = constants.LARGEST_TAG

STANDARD, SYNCHRONOUS = 0, core.SYNCHRONOUS

message_hooks = []


cdef enum AfterPost:  # what the caller of a receive does next
    STAYS_IN_LIBRARY
    BLOCKS
    RETURNS_TO_PROGRAM


cdef Operation from_nobody(bint gives_status):
    cdef Operation operation = Operation.__new__(Operation)
    operation.source, operation.gives_status, operation.done = PROC_NULL, gives_status, True
    return operation


cdef inline int block_for_send(Operation send) except -1:
    if send is not DONE:
        wait_or_withdraw(send)
        send.result()
    return 0


@cython.final
cdef class Context:
    cdef core.Context* core_context  # NULL for a null communicator
    cdef readonly uint64_t id
    cdef readonly int rank
    cdef readonly tuple peers
    cdef Py_ssize_t size
    cdef bint observed
    cdef object __weakref__

    def __init__(self, uint64_t id, int rank, peers, uint64_t communicator=0, bint observed=False):
        self.id, self.rank, self.peers, self.observed = id, rank, tuple(peers), observed
        cdef Py_ssize_t index, size = len(self.peers)
        self.size = size
        cdef core.Peer** members = <core.Peer**>PyMem_Malloc(size * sizeof(core.Peer*))
        if members == NULL:
            raise MemoryError
        try:
            for index in range(size):
                members[index] = (<Peer?>self.peers[index]).core_peer
            # The peers of a communicator that a fork inherited are those of the parent's engine.
            self.core_context = core.context_new(
                members[0].engine if size else engine, id, communicator, rank, size, members
            )
        finally:
            PyMem_Free(members)
        dispatch_later()  # a context that is revoked already tells its members

    def __dealloc__(self):
        if self.core_context != NULL:
            core.context_release(self.core_context)
            dispatch_later()

    cdef inline int check(self, int64_t rank, int64_t tag, bint receiving) except -1:
        cdef bint is_rank = (
            0 <= rank < self.size or rank == PROC_NULL or (receiving and rank == core.ANY_SOURCE)
        )
        cdef bint is_tag = 0 <= tag <= LARGEST_TAG or (receiving and tag == core.ANY_TAG)
        if is_rank and is_tag and self.core_context != NULL:
            return 0
        return self.refuse(rank, tag, is_rank)

    cdef int refuse(self, int64_t rank, int64_t tag, bint is_rank) except -1:
        if self.core_context == NULL:
            raise errors.null_communicator()
        raise errors.bad_tag(tag) if is_rank else errors.bad_rank(rank, self.size)

    def introduce(self):
        core.context_introduce(self.core_context)

    @property
    def communicator(self):
        return self.core_context.communicator

    @property
    def is_fault_tolerant(self):
        return self.core_context.is_fault_tolerant

    @property
    def is_revoked(self):
        return core.load_acquire(&self.core_context.is_revoked) != 0

    def revoke(self):
        core.context_revoke(self.core_context)
        dispatch(False)

    def acknowledge(self, ranks):
        for rank in ranks:
            self.check(rank, 0, False)
            core.context_acknowledge(self.core_context, rank)
        review_stalls(self.core_context)

    cdef Operation with_nobody(self, bint gives_status):
        """A call whose peer is `PROC_NULL`."""
        cdef Operation operation = from_nobody(gives_status)
        if core.load_acquire(&self.core_context.is_revoked):
            operation.error = errors.MPIError(errors.ERR_REVOKED)
        return operation

    def validate(self, int64_t rank, int64_t tag, bint receiving):
        self.check(rank, tag, receiving)

    cdef inline int connect(self, int rank) except -1:
        """Begin to open the link to a rank, if there is none.

        The core would ask the control thread to. That needs the GIL, though, and the caller may go
        on to hold the GIL for a long time.
        """
        if not (<Peer>PyTuple_GET_ITEM(self.peers, rank)).links:
            callbacks.connect(self.peers[rank])
        return 0

    cpdef Operation send(self, buf, int64_t dest, int64_t tag, int mode=0):
        self.check(dest, tag, False)
        if dest == PROC_NULL:
            is_revoked = core.load_acquire(&self.core_context.is_revoked)
            return self.with_nobody(False) if is_revoked else DONE
        cdef BufferDescriptor desc = desc_of(buf, False)
        cdef core.Buffer buffer = core_buffer_of(desc)
        cdef Operation operation = DONE
        cdef Send send
        if self.observed and any([hook.synchronous for hook in message_hooks]):
            mode = core.SYNCHRONOUS
        self.connect(dest)
        cdef core.Request* request = core.send_start(self.core_context, &buffer, dest, tag, mode)
        if request != NULL:
            try:
                operation = send = Send.__new__(Send)
            except MemoryError:
                core.request_release(request)
                raise
            send.context_id, send.peer = self.id, self.peers[dest]
            send.desc, send.dest, send.send_tag = desc, dest, tag
            send.adopt(request)
        dispatch(False)
        if operation.error is not None and operation.error == errors.ERR_BUFFER:
            raise operation.error  # an argument is at fault, so the call fails, not its request
        if self.observed:
            for hook in message_hooks:
                hook.sent(self, desc, dest, tag, operation)
        return operation

    def send_blocking(self, buf, int64_t dest, int64_t tag, int mode):
        block_for_send(self.send(buf, dest, tag, mode))

    def send_object_blocking(self, obj, int64_t dest, int64_t tag, int mode):
        payload = None if dest == PROC_NULL else encode(obj, False)
        block_for_send(self.send(payload, dest, tag, mode))

    cdef inline Receive new_receive(
        self, core.RequestKind kind, BufferDescriptor desc, int source, int tag
    ):
        cdef Receive receive = Receive.__new__(Receive)
        receive.context, receive.kind, receive.desc = self, kind, desc
        receive.wanted_source, receive.wanted_tag = source, tag
        receive.gives_status = desc is not None or kind == core.PROBE
        return receive

    cdef Operation receive(
        self, BufferDescriptor desc, int source, int tag, MatchedMessage matched, AfterPost caller
    ):
        cdef Receive receive = self.new_receive(core.RECEIVE, desc, source, tag)
        cdef core.Buffer buffer
        cdef core.Buffer* into = NULL
        cdef core.Request* request
        if desc is not None:
            buffer, into = core_buffer_of(desc), &buffer
            buffer.reinterprets = checks_are_off()
            if self.observed:
                for hook in message_hooks:
                    hook.receiving(desc)
        if matched is not None:
            if (request := core.receive_matched(matched.probe, into)) == NULL:
                raise errors.MPIError(errors.ERR_REQUEST, "the message has been received already")
            receive.follow(request)
        elif caller == BLOCKS and not self.observed:
            request = core.receive_start(self.core_context, core.RECEIVE, into, source, tag)
            receive.follow(request, True)
        else:
            receive.start_adopted(into, caller == RETURNS_TO_PROGRAM)
        if self.observed:
            try:
                for hook in message_hooks:
                    hook.posted(self, receive)
            except BaseException:  # as in `follow`
                receive.withdraw()
                raise
        return receive

    cdef inline Operation into_buffer(self, buf, int64_t source, int64_t tag, AfterPost caller):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return self.with_nobody(True)
        return self.receive(desc_of(buf, True), source, tag, None, caller)

    cdef Operation into_new_memory(self, int64_t source, int64_t tag, decode, AfterPost caller):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return self.with_nobody(False)
        cdef Operation receive = self.receive(None, source, tag, None, caller)
        receive.decode = decode
        return receive

    cpdef Operation recv(self, buf, int64_t source, int64_t tag):
        return self.into_buffer(buf, source, tag, STAYS_IN_LIBRARY)

    def recv_blocking(self, buf, int64_t source, int64_t tag, BaseStatus status):
        block_for_receive(self.into_buffer(buf, source, tag, BLOCKS), status)

    def recv_payload(self, int64_t source, int64_t tag):
        return self.into_new_memory(source, tag, None, STAYS_IN_LIBRARY)

    def recv_object(self, int64_t source, int64_t tag):
        return self.into_new_memory(source, tag, decode_function, RETURNS_TO_PROGRAM)

    def recv_object_blocking(self, int64_t source, int64_t tag, BaseStatus status):
        return block_for_receive(self.into_new_memory(source, tag, decode_function, BLOCKS), status)

    def recv_matched(self, MatchedMessage message not None, BufferDescriptor desc):
        cdef core.Request* probe = message.probe
        return self.receive(desc, probe.source, probe.tag, message, STAYS_IN_LIBRARY)

    cdef Operation exchange(
        self, sendbuf, int64_t dest, int64_t sendtag, buf, int64_t source, int64_t recvtag,
        AfterPost caller,
    ):
        self.check(dest, sendtag, False)
        self.check(source, recvtag, True)
        if dest != PROC_NULL:
            sendbuf = desc_of(sendbuf, False)
        if source != PROC_NULL:
            buf = desc_of(buf, True)
            if dest != PROC_NULL and may_overlap(<BufferDescriptor>sendbuf, <BufferDescriptor>buf):
                sendbuf = (<BufferDescriptor>sendbuf).snapshot()
        # The send comes first, so that it travels while the receive is posted.
        cdef Operation send = self.send(sendbuf, dest, sendtag)
        if not send.done:
            caller = STAYS_IN_LIBRARY
        return with_send(self.into_buffer(buf, source, recvtag, caller), send)

    cdef Operation exchange_objects(
        self, obj, int64_t dest, int64_t sendtag, int64_t source, int64_t recvtag, AfterPost caller
    ):
        self.check(source, recvtag, True)
        payload = None if dest == PROC_NULL else encode(obj, caller != BLOCKS)
        cdef Operation send = self.send(payload, dest, sendtag)
        if not send.done:
            caller = STAYS_IN_LIBRARY
        cdef Operation both = with_send(self.into_new_memory(source, recvtag, None, caller), send)
        both.decode = decode_function
        return both

    def sendrecv(self, sendbuf, dest, sendtag, buf, source, recvtag):
        return self.exchange(sendbuf, dest, sendtag, buf, source, recvtag, STAYS_IN_LIBRARY)

    def sendrecv_blocking(self, sendbuf, dest, sendtag, buf, source, recvtag, BaseStatus status):
        both = self.exchange(sendbuf, dest, sendtag, buf, source, recvtag, BLOCKS)
        block_for_receive(both, status)

    def sendrecv_object(self, obj, dest, sendtag, source, recvtag):
        return self.exchange_objects(obj, dest, sendtag, source, recvtag, STAYS_IN_LIBRARY)

    def sendrecv_object_blocking(self, obj, dest, sendtag, source, recvtag, BaseStatus status):
        both = self.exchange_objects(obj, dest, sendtag, source, recvtag, BLOCKS)
        return block_for_receive(both, status)

    cdef Operation start_probe(self, int64_t source, int64_t tag, bint matched, bint blocking):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return self.with_nobody(not matched)
        cdef core.RequestKind kind = core.MATCHED_PROBE if matched else core.PROBE
        cdef Receive probe = self.new_receive(kind, None, source, tag)
        cdef core.Request* request = core.receive_start(self.core_context, kind, NULL, source, tag)
        return probe.follow(request, blocking)

    def probe(self, int64_t source, int64_t tag, bint matched):
        return self.start_probe(source, tag, matched, False)

    def probe_blocking(self, int64_t source, int64_t tag, bint matched, BaseStatus status):
        return block_for_receive(self.start_probe(source, tag, matched, True), status)

    def probe_now(self, int64_t source, int64_t tag, bint matched):
        self.check(source, tag, True)
        if source == PROC_NULL:
            return self.with_nobody(not matched)
        cdef core.RequestKind kind = core.MATCHED_PROBE if matched else core.PROBE
        cdef core.Request* request = core.probe_now(self.core_context, kind, source, tag)
        if request == NULL:
            dispatch(True)
            return None
        probe = self.new_receive(kind, None, source, tag).follow(request)
        if probe.error is not None:
            raise callbacks.deliver_error(probe.error)
        return probe

    def pending(self):
        return pending_in(self.core_context)

    def discard_messages(self):
        core.context_discard_messages(self.core_context)
        dispatch(False)


NULL_CONTEXT = Context.__new__(Context)


@cython.final
cdef class PersistentMessage:
    cdef Context context
    cdef BufferDescriptor desc
    cdef int rank, tag, mode
    cdef bint receives

    def __init__(self, Context context not None, buf, rank, tag, bint receives, int mode=0):
        context.check(rank, tag, receives)
        self.context, self.rank, self.tag, self.receives = context, rank, tag, receives
        self.desc, self.mode = None if self.rank == PROC_NULL else desc_of(buf, receives), mode

    cdef Operation start(self):
        if self.desc is not None and not self.desc.dense:
            self.desc.wait_for_producer()
        if self.receives:
            return self.context.into_buffer(self.desc, self.rank, self.tag, RETURNS_TO_PROGRAM)
        return self.context.send(self.desc, self.rank, self.tag, self.mode)
