"""What the handles of one request share: MPI's state, the future's state, and the callbacks."""


# Any thread may complete, cancel or await a request. So a field that holds an object is read and
# written in a critical section on the state, and so is a flag that two threads could both claim.
@cython.final
@cython.freelist(64)
cdef class RequestState:
    cdef readonly Operation operation  # the latest, if it ever had one

    # MPI's state.
    cdef readonly bint active  # started, and not yet waited for
    cdef public bint generalized  # the operation has `describe` and `release` methods
    cdef public object starter  # of a persistent request
    cdef bint is_taken_over  # Python got it by the handle that a direct call gave to C
    cdef object origin  # the object whose error handler sees its errors

    # For `repr`. A receive and a collective know their own peers, but a send that was buffered has
    # no operation of its own.
    cdef public str call  # the name of the method that made it
    cdef public dict arguments  # any of that call's that the operation does not show
    cdef bint sends, has_target  # `dest` is that of a send, or the target in a window
    cdef int dest, send_tag

    # The future's state. There are three ways to be cancelled.
    cdef public bint withdrawn  # for good: the operation was undone, and has consumed nothing
    cdef unsigned long cancelling_thread  # from raising `withdrawn` until it knows the outcome
    cdef bint wait_cancelled  # until somebody awaits it again: the operation runs on
    cdef bint delivering_cancel  # for the done-callback that is running
    cdef object cancel_message
    cdef list done_callbacks  # None if it never had one
    cdef dict named_loops  # by thread: see `loop_for` in future.pxi
    cdef object relay  # which holds the result that the program has yet to be given: see relays.pxi
    cdef BaseStatus kept_status  # what every await gives
    cdef bint is_status_filled

    cpdef restart(self):
        cdef Operation operation
        with cython.critical_section(self):
            starter = self.starter
        if starter is None:
            raise errors.MPIError(errors.ERR_REQUEST, "the request is null, or not persistent")
        if self.is_pending() or (self.active and not self.withdrawn):
            detail = "the request is still active: wait for it first"
            raise errors.MPIError(errors.ERR_REQUEST, detail)
        if type(starter) is PersistentMessage:
            operation = (<PersistentMessage>starter).start()
        else:
            operation = <Operation?>starter()
        self.begin(operation)

    cpdef begin(self, Operation operation):
        with cython.critical_section(self):
            # Dropping these may run a finalizer, which must not see the state half changed.
            last_operation, last_relay = self.operation, self.relay
            self.operation, self.active, self.relay = operation, True, None
            self.withdrawn = self.wait_cancelled = self.delivering_cancel = False
            self.is_status_filled, self.kept_status = False, None
        operation.reserve_buffer()

    cdef inline Operation current(self):
        with cython.critical_section(self):
            return self.operation

    cdef inline Operation current_if_active(self):
        with cython.critical_section(self):
            return self.operation if self.active else None

    # MPI's side.

    cdef bint is_alive(self) noexcept:
        """False if the request equals `REQUEST_NULL`."""
        return self.active or self.starter is not None

    cdef inline bint is_pending(self) noexcept:
        with cython.critical_section(self):
            return self.active and not self.operation.done

    @property
    def spent(self):
        # A generalized request that was freed must still be completed, through its handle.
        return not self.is_alive() and not (self.generalized and not self.current().done)

    @property
    def pending(self):
        return self.is_pending()

    cdef describe(self, BaseStatus status):
        """Fill in the status of a request that is not pending, and leave the request as it is."""
        self.raise_if_stalled(status)
        describe_operation(self.current_if_active(), self.generalized, status)

    cdef Operation collect(self, BaseStatus status):
        """End a request that is not pending, and raise its error if it failed.

        Returns the operation, or None if the request was not active. Of several threads that end
        a request together, only one finds it active.
        """
        cdef Operation operation = None
        self.raise_if_stalled(status)
        with cython.critical_section(self):
            if self.active:
                operation, self.active = self.operation, False
                self.wait_cancelled = self.delivering_cancel = False
        if operation is None:
            fill_status(status, None)
            return None
        operation.consume()
        self.set_relay(None)
        if self.generalized:
            try:
                describe_operation(operation, True, status)
            finally:
                operation.release()
        elif status is not None:
            describe_operation(operation, False, status)
        if operation.error is not None:
            raise callbacks.deliver_error(operation.error)
        return operation

    cdef inline int raise_if_stalled(self, BaseStatus status) except -1:
        """The request then stays active."""
        if not some_receive_has_stalled or not has_stalled(operation := self.current_if_active()):
            return 0
        if (stall := (<Receive>operation).current_stall()) is None:
            return 0
        if status is not None:
            fill_status(status, None)
            status._error = errors.ERR_PROC_FAILED_PENDING
        raise callbacks.deliver_error(stall)

    cdef collect_object(self, BaseStatus status):
        """Like `collect`, but return the operation's object."""
        cdef Operation operation = self.current_if_active()
        if operation is not None:
            operation.decode_value()  # first, so that an interrupt in it leaves the request active
        operation = self.collect(status)
        return None if operation is None else operation.result()

    cdef int wait(self) except -1:
        cdef Operation operation = self.current_if_active()
        if operation is not None:
            if self.generalized:
                operation.check_waitable()
            wait(operation)
        return 0

    cdef free(self):
        cdef Operation operation
        cdef bint was_active
        with cython.critical_section(self):
            operation, was_active = self.operation, self.active
            self.active, self.starter = False, None
        if operation is not None:
            operation.release_buffer()
        if self.generalized and was_active:
            operation.release()

    # The future's side.

    cdef bint is_cancelled(self) noexcept:
        # This waits for another thread's `cancel`. That may yet come too late, and until it has
        # given the message back, a new receive would take a later one.
        while True:
            with cython.critical_section(self):
                if not self.cancelling_thread or (
                    self.cancelling_thread == PyThread_get_thread_ident()
                ):
                    return self.withdrawn or self.wait_cancelled or self.delivering_cancel
            yield_processor()

    cdef cancelled_error(self):
        with cython.critical_section(self):
            message = self.cancel_message
        error_class = asyncio_module().CancelledError
        return error_class() if message is None else error_class(message)

    cdef bint is_unread(self) noexcept:
        """Whether it has or will have a result of its own, which nobody has read."""
        with cython.critical_section(self):
            if not self.active or self.generalized or self.operation is DONE:
                return False
            return not self.operation.consumed

    cdef void begin_wait(self) noexcept:
        """Somebody awaits the request anew, so an earlier wait's cancellation no longer shows."""
        cdef Operation operation = self.current()
        self.wait_cancelled = self.delivering_cancel = False
        if type(operation) is Receive and (<Receive>operation).may_stall:
            (<Receive>operation).forbid_stall()

    cdef prepare_status(self):
        """Allocate what `status` will give. Before the message has come, that adds no latency."""
        if self.kept_status is None:
            status = new_status()
            with cython.critical_section(self):
                if self.kept_status is None:
                    self.kept_status = status

    cdef BaseStatus status(self):
        """The status of a request that is done: the same object each time."""
        cdef BaseStatus status = None
        while status is None:  # again if another thread has restarted the request just now
            self.prepare_status()
            with cython.critical_section(self):
                status = self.kept_status
                if status is not None and not self.is_status_filled:
                    fill_status(status, self.operation)
                    self.is_status_filled = True
        return status

    cdef result(self):
        """What awaiting gives, once the operation is done."""
        cdef Operation operation = self.current()
        if operation is None:
            return None
        operation.decode_value()  # first, so that an interrupt in it leaves the request active
        if self.active:
            self.collect(self.status() if self.generalized else None)
        else:
            self.set_relay(None)
        value = operation.result()
        if operation.cancelled and self.withdrawn:  # by another thread, during the decoding
            raise self.cancelled_error()
        return self.status() if operation.gives_status else value

    cdef failure(self):
        """What `result` would raise, or None. This consumes no message."""
        cdef Operation operation = self.current()
        if operation is None:
            return None
        if self.generalized and self.active:  # its callbacks may raise
            try:
                self.result()
            except Exception as error:
                operation.error = error
        operation.decode_value()
        return operation.error

    cdef bint cancel(self, message) except -1:
        cdef Operation operation
        cdef bint undone = False
        with cython.critical_section(self):
            operation = self.operation
            if operation is None or self.withdrawn or (operation.done and operation.consumed):
                return False
            # Undoing the operation completes it, and another thread's loop may then deliver a
            # callback at once. That must find the request cancelled, so the flag goes up first.
            self.withdrawn, self.cancelling_thread = True, PyThread_get_thread_ident()
            self.cancel_message = message
        try:
            undone = operation.withdraw()
        finally:
            with cython.critical_section(self):
                self.withdrawn, self.cancelling_thread = undone, 0
        if not undone:
            if operation.done:
                return False
            self.wait_cancelled = True
        cdef DoneCallback callback
        for callback in self.pending_callbacks():
            if callback.operation is operation:
                callback.is_for_cancel = True
                callback.driver.enqueue(callback)
                callback.operation.stop_reporting_to(callback)
        self.schedule_callbacks()
        return True

    cdef list pending_callbacks(self):
        with cython.critical_section(self):
            return [] if self.done_callbacks is None else self.done_callbacks[:]

    cpdef schedule_callbacks(self):
        """The program has just completed or cancelled the request: keep asyncio's order.

        A future's callbacks run before anything that is scheduled after its completion, which the
        driver's turn, at the end of the loop's iteration, would not ensure.
        """
        cdef DoneCallback callback
        for callback in self.pending_callbacks():
            if callback.driver.loop is running_loop():
                callback.driver.loop.call_soon(callback.driver.deliver_completed)
                return

    @property
    def callbacks(self):
        if self.done_callbacks is None:
            return None
        return [(<DoneCallback>each).callback for each in self.pending_callbacks()]

    # For relays, which hold a result between asyncio's reading it and the program's getting it.

    cdef consume(self):
        """The program has been given the result or the error, so nothing can be given back."""
        cdef Operation operation = self.current()
        self.set_relay(None)
        operation.consume()
        if operation.error is not None:
            callbacks.deliver_error(operation.error)

    cdef inline void set_relay(self, relay) noexcept:
        if self.relay is not relay:
            with cython.critical_section(self):
                self.relay = relay

    cdef hold_for(self, relay):
        """Count as read, and so refuse `cancel`, but keep what `mark_unread` needs."""
        # Only the flag: `Operation.consume` would let go of the message.
        with cython.critical_section(self):
            self.operation.consumed, self.relay = True, relay

    cdef held_result(self):
        """Like `result`, after `hold_for`: the message is not consumed yet."""
        cdef Operation operation = self.current()
        self.active = False
        operation.decode_value()
        if operation.error is not None:
            raise operation.error
        if operation.gives_status:
            return self.status()
        return None if operation.cancelled else operation.value

    cdef mark_unread(self):
        """Undo `hold_for` and `held_result`."""
        with cython.critical_section(self):
            self.active, self.operation.consumed, self.is_status_filled = True, False, False
            self.relay = self.kept_status = None


cdef describe_operation(Operation operation, bint generalized, BaseStatus status):
    fill_status(status, operation)
    if operation is not None:
        operation.release_buffer()
        if generalized:
            operation.describe(status)


cdef RequestState state_of_future(future):
    """None unless the future is a request."""
    state = getattr(future, "_state", None)
    return <RequestState>state if type(state) is RequestState else None


@cython.final
cdef class DoneCallback(LoopWaiter):
    """One done-callback of a request. It runs on the loop that added it."""

    cdef object request, callback, context
    cdef RequestState state
    cdef Operation operation  # the state's may change, when a persistent request starts again
    cdef bint is_for_cancel

    def __repr__(self):
        return f"{self.callback!r} of {self.request!r}"

    def __call__(self):
        self.call()

    cdef call(self):
        # Somebody may have awaited the request again since, but this callback is owed a cancel.
        self.state.delivering_cancel = self.is_for_cancel
        try:
            self.callback(self.request)
        finally:
            self.state.delivering_cancel = False

    cdef int deliver(self) except -1:
        self.unlist()
        PyContext_Enter(self.context)
        try:
            self.call()
        finally:
            PyContext_Exit(self.context)
        return 0

    cdef bint remove(self) except -1:
        """False if the callback is due already, and so will still run, as asyncio's would."""
        if not self.driver.remove(self):
            return False
        self.unlist()
        self.operation.stop_reporting_to(self)
        return True

    cdef unlist(self):
        self.state.done_callbacks.remove(self)  # atomic, since callbacks are compared by identity


cdef DoneCallback add_done_callback_on(loop, request, RequestState state, callback, context):
    cdef DoneCallback waiter = DoneCallback.__new__(DoneCallback)
    cdef Operation operation = state.current()
    waiter.request, waiter.state, waiter.operation = request, state, operation
    waiter.callback, waiter.context = callback, context
    if state.done_callbacks is None:
        empty = []
        with cython.critical_section(state):
            if state.done_callbacks is None:
                state.done_callbacks = empty
    if operation is None or operation.done or state.withdrawn:
        waiter.is_for_cancel = state.withdrawn
        loop.call_soon(waiter, context=context)
        return waiter
    cdef LoopDriver driver = driver_of(loop)
    driver.add(waiter)
    with cython.critical_section(state):
        state.done_callbacks.append(waiter)
    operation.report_to(waiter)
    if operation.done or state.withdrawn:  # by another thread, since the test above
        waiter.is_for_cancel = state.withdrawn
        driver.enqueue(waiter)
        operation.stop_reporting_to(waiter)
    return waiter
