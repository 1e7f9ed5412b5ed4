"""The operations that stand for a send, a receive or probe, and both at once."""


@cython.final
@cython.no_gc_clear
cdef class Send(CoreOperation):
    # It does not hold its context, which must be able to close while it is pending.
    cdef readonly uint64_t context_id
    cdef readonly Peer peer
    cdef readonly BufferDescriptor desc
    cdef readonly int dest, send_tag

    cdef int handle_event(self) except -1:
        try:
            return CoreOperation.handle_event(self)
        finally:
            self.release_request()
            with cython.critical_section(self):
                _peer, self.peer, self.desc = self.peer, None, None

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
    cdef readonly BufferDescriptor desc
    cdef readonly int wanted_source, wanted_tag
    cdef core.RequestKind kind
    cdef bint is_reserved
    cdef MatchedMessage matched  # which has taken over the request of a matched probe

    cdef Operation follow(self, core.Request* request, bint blocking=False):
        try:
            self.adopt(request, blocking)
            dispatch(False)
        except BaseException:  # a signal handler's: the caller never gets the receive
            self.withdraw()
            raise
        return self

    cdef int start_adopted(self, const core.Buffer* into, bint detached) except -1:
        self.is_reserved = detached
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

    cdef int reserve_buffer(self) except -1:
        with cython.critical_section(self):
            if not self.is_reserved and self.desc is not None and self.request != NULL:
                self.is_reserved = True
                core.request_detach(self.request)
        return 0

    cpdef release_buffer(self):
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
