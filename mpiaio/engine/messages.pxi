"""The operations that stand for a send, a receive or probe, and both at once."""


cdef bint some_receive_has_stalled = False  # until then, no wait has to look for one


@cython.final
@cython.no_gc_clear
cdef class Send(CoreOperation):
    # It does not hold its context, which must be able to close while it is pending.
    cdef readonly uint64_t context_id
    cdef readonly Peer peer
    cdef BufferDescriptor desc
    cdef readonly int dest, send_tag

    cdef int handle_event(self) except -1:
        try:
            return CoreOperation.handle_event(self)
        finally:
            self.release_request()
            with cython.critical_section(self):
                _peer, self.peer, self.desc = self.peer, None, None

    cdef tuple failed_ranks(self, error):
        return (self.dest,)

    cpdef cancel(self):
        with cython.critical_section(self):
            if self.adopted:
                core.request_cancel(self.request)
        dispatch(False)


@cython.final
cdef class MatchedMessage:
    """Takes over the request of a matched probe, which holds the message."""

    cdef core.Request* probe

    def __dealloc__(self):
        core.request_release(self.probe)
        dispatch_later()


@cython.final
@cython.no_gc_clear
cdef class Receive(CoreOperation):
    cdef readonly Context context
    cdef BufferDescriptor desc
    cdef readonly int wanted_source, wanted_tag
    cdef core.RequestKind kind
    cdef bint is_reserved
    cdef MatchedMessage matched  # which has taken over the request of a matched probe
    # A stalled receive (see `receive_stall` in core.h) is done with `stall` as its error, which
    # ends a wait for it. But it is still posted, and is no longer done once the stall is over.
    cdef bint may_stall
    cdef object stall  # the last such error

    cdef Operation follow(self, core.Request* request, bint blocking=False):
        try:
            self.adopt(request, blocking)
            dispatch(False)
        except BaseException:  # a signal handler's: the caller never gets the receive
            self.withdraw()
            raise
        return self

    cdef int start_adopted(self, const core.Buffer* into, bint detached) except -1:
        self.is_reserved = detached and into != NULL
        self.may_stall = (
            detached
            and self.wanted_source == core.ANY_SOURCE
            and self.context.core_context.is_fault_tolerant
        )
        cdef bint is_pending = core.receive_start_adopted(
            self.context.core_context, into, self.wanted_source, self.wanted_tag, detached,
            self.give_to_engine(), &self.request
        )
        try:
            if not is_pending:
                self.take_from_engine()
                self.collect()
            dispatch(False)
        except BaseException:  # as in `follow`
            self.withdraw()
            raise
        return 0

    cdef object final_value(self, core.Request* request):
        cdef MatchedMessage matched
        if request.message == NULL or request.failure != NULL or self.desc is not None:
            return None
        if self.kind == core.RECEIVE:
            return block_in(request.message.storage)
        matched = MatchedMessage.__new__(MatchedMessage)
        matched.probe, self.request, self.matched = request, NULL, matched
        return matched

    cdef tuple failed_ranks(self, error):
        if self.wanted_source != core.ANY_SOURCE:
            return (self.wanted_source,)
        with cython.critical_section(self):
            context = self.context
        return () if context is None else ranks_gone(context.peers, error)

    cdef int note_sender(self, error) except -1:
        with cython.critical_section(self):
            context = self.context
        if self.kind == core.RECEIVE and context is not None and self.source >= 0:
            sender = rank_text(context.peers, self.source)
            serializer.note_origin(error, f"the object that {sender} sent with tag {self.tag}")
        return 0

    cdef int handle_event(self) except -1:
        if self.may_stall:
            self.end_stall(True)
        return CoreOperation.handle_event(self)

    cdef inline bint is_stalled(self) noexcept:
        return self.stall is not None and self.error is self.stall

    cdef void end_stall(self, bint for_good) noexcept:
        with cython.critical_section(self):
            self.may_stall &= not for_good
            if self.is_stalled():
                self.done, self.error = False, None

    cdef core.Failure* cause_of_stall(self) noexcept:
        with cython.critical_section(self):
            return core.receive_stall(self.request) if self.may_stall and self.adopted else NULL

    cdef int review_stall(self) except -1:
        global some_receive_has_stalled
        cdef core.Failure* cause = self.cause_of_stall()
        cdef bint was_pending = False
        if cause == NULL:
            self.end_stall(False)
            return 0
        death = self.error_for(cause)
        stall = errors.MPIError(errors.ERR_PROC_FAILED_PENDING, death.detail)
        stall.ranks, some_receive_has_stalled = death.ranks, True
        with cython.critical_section(self):  # wording the error has let other threads run
            if not self.done and (cause := self.cause_of_stall()) != NULL:
                core.failure_release(cause)
                last_stall, self.stall = self.stall, stall
                was_pending = self.set_done(None, stall)
        return self.announce() if was_pending else 0

    cdef object current_stall(self):
        """For a call that has found it done: the error to raise, if it has not ended after all."""
        poll()
        with cython.critical_section(self):
            if self.done and not self.is_stalled():
                return None
            return self.last_stall()

    cdef object last_stall(self):
        with cython.critical_section(self):
            stall = self.stall
        stall.handled = False  # each call that it interrupts is an error for the handler
        return stall.with_traceback(None)

    cdef void forbid_stall(self) noexcept:
        """A future ends once, and its request is often dropped then. So a death must fail it."""
        with cython.critical_section(self):
            self.end_stall(True)
            if self.adopted:
                core.receive_forbid_stall(self.request)
        dispatch_later()

    cdef int reserve_buffer(self) except -1:
        with cython.critical_section(self):
            if not self.is_reserved and self.desc is not None and self.request != NULL:
                self.is_reserved = True
                core.request_detach(self.request)
        return 0

    cdef release_buffer(self):
        with cython.critical_section(self):
            if self.is_reserved and self.request != NULL:
                self.is_reserved = False
                core.request_unreserve(self.request)

    cdef int consume(self) except -1:
        with cython.critical_section(self):
            self.consumed = True
            if not self.done:  # the core still writes to its buffer
                return 0
            # Dropping these may run a finalizer, so that waits until the request has gone.
            matched, desc, self.matched, self.desc = self.matched, self.desc, None, None
            context, self.context = self.context, None
        return self.release_request()

    cpdef bint withdraw(self) except -1:
        cdef core.Request* request
        cdef bint was_pending
        with cython.critical_section(self):
            request = self.request if self.matched is None else self.matched.probe
            if self.cancelled or self.consumed or request == NULL:
                return self.cancelled
            self.end_stall(True)
            core.receive_give_back(request)
            last_error, last_value = self.error, self.value  # so that no finalizer runs in here
            self.cancelled, self.error, self.value = True, None, None
            self.source, self.tag, self.nbytes = core.ANY_SOURCE, core.ANY_TAG, 0
            # In the same section, or another thread's `collect` would bring the message back.
            was_pending = self.set_done(None, None)
        if was_pending:
            self.announce()
        dispatch(False)
        return True

    cpdef cancel(self):
        with cython.critical_section(self):
            if self.adopted:
                core.request_cancel(self.request)
        dispatch(True)

    @property
    def is_posted(self):
        with cython.critical_section(self):
            return self.adopted and core.request_is_posted(self.request)

    @property
    def is_stranded(self):
        cdef Context context
        with cython.critical_section(self):
            context = self.context
        return (
            self.wanted_source == core.ANY_SOURCE
            and context is not None
            and self.is_posted
            and core.context_is_stranded(context.core_context)
        )

    def fail_if_posted(self, error):
        cdef core.Failure* failure = failure_of(error)
        with cython.critical_section(self):
            if self.adopted:
                core.receive_fail(self.request, failure)
        core.failure_release(failure)
        dispatch(False)


cdef str rank_text(tuple peers, int rank):
    """For an error's text. It adds the rank by which the launcher knows the process."""
    cdef Peer peer = peers[rank]
    own = callbacks.comm_self._state.context.peers  # None once MPI is finalized
    if not own or peer.job != own[0].job:
        return f"rank {rank} (rank {peer.rank} of job {peer.job})"
    return f"rank {rank}" if rank == peer.rank else f"rank {rank} (world rank {peer.rank})"


cdef int review_stalls(core.Context* context) except -1:
    """In one context, or with NULL in all."""
    for operation in pending_in(context):
        if type(operation) is Receive:
            (<Receive>operation).review_stall()
    return 0


cdef inline bint has_stalled(Operation operation) noexcept:
    """Whether it is a receive that is stalled, or has ever been."""
    return type(operation) is Receive and (<Receive>operation).stall is not None


@cython.final
cdef class Exchange(Operation):
    """A receive and a send as one operation, with the receive's result."""

    cdef readonly Operation receive, send

    cdef int resume(self, Operation child) except -1:
        cdef Operation receive = self.receive
        with cython.critical_section(self, receive):  # two threads may each bring one half
            if self.done or not (receive.done and self.send.done):
                return 0
            self.source, self.tag, self.nbytes = receive.source, receive.tag, receive.nbytes
            self.cancelled = receive.cancelled
            value = receive.value
            error = receive.error if receive.error is not None else self.send.error
        if self.set_done(value, error):
            self.announce()
        return 0

    cdef int consume(self) except -1:
        self.consumed = True
        self.receive.consume()
        self.cancelled = self.receive.cancelled  # another thread may be halfway through `withdraw`
        return 0

    cdef int note_sender(self, error) except -1:
        return self.receive.note_sender(error)

    cdef int expedite(self) except -1:
        self.receive.expedite()
        return self.send.expedite()

    cpdef cancel(self):
        self.receive.cancel()

    cpdef bint withdraw(self) except -1:
        self.cancelled = self.receive.withdraw()
        return self.cancelled


cdef Operation with_send(Operation receive, Operation send):
    """One operation for both. A send that has succeeded already adds nothing to the receive."""
    if send.done and send.error is None:
        return receive
    cdef Exchange both = Exchange.__new__(Exchange)
    both.receive, both.send, both.gives_status = receive, send, receive.gives_status
    receive.report_to(both)
    send.report_to(both)
    return both
