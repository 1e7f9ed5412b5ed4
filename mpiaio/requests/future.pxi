"""The side of a request that asyncio sees. It belongs to no loop: each callback has its own."""


cdef extern from "Python.h":
    """
    static _Thread_local int64_t mpiaio_last_yield;

    /* Cython has no syntax for the slot through which `await` gets a result without raising
       StopIteration. `step` returns a new reference, and says whether that is the result. */
    static PyObject* (*mpiaio_await_step)(PyObject*, int*);
    static PySendResult mpiaio_await_send(PyObject* self, PyObject* sent, PyObject** value) {
        int is_result = 0;
        *value = mpiaio_await_step(self, &is_result);
        return *value == NULL ? PYGEN_ERROR : is_result ? PYGEN_RETURN : PYGEN_NEXT;
    }
    #define mpiaio_set_await_step(type, step) \
        (mpiaio_await_step = (step), (type)->tp_as_async->am_send = mpiaio_await_send)
    """
    int64_t last_yield "mpiaio_last_yield"  # when this thread last came back from its loop
    void set_await_step "mpiaio_set_await_step" (PyTypeObject*, object (*)(object, int*))


cdef enum:  # in nanoseconds
    YIELD_INTERVAL = 900_000  # for which a task may keep its loop through awaits that are done
    CHEAP_YIELD_INTERVAL = 850_000  # earlier at a buffered send, where a yield needs no callback

cdef enum AwaitStep:
    GIVE_RESULT
    YIELD_AS_FUTURE  # the task sleeps until the request is done, and a cancellation reaches it
    YIELD_ONE_TURN
    RESUME_AFTER_YIELD


cdef await_request(request, RequestState state):
    """`request.__await__()`. It spins briefly for a message if no other task could run."""
    if (loop := running_loop()) is None:
        raise RuntimeError(
            "awaiting an MPI request needs asyncio, and no asyncio loop runs in this thread: use "
            "mpiaio.run or asyncio.run. Under trio, call the request's wait() in a worker thread"
        )
    state.begin_wait()
    cdef Operation operation = state.current()
    cdef bint done = operation is None or operation.done
    cdef int64_t since_yield = core.nanoseconds() - last_yield  # the spin is too brief to count
    if operation is not DONE and (caller := asyncio_caller()) is not None:
        if (relayed := await_through_relay(request, state, caller)) is not None:
            return relayed
    cdef RequestAwaiter awaiter = RequestAwaiter.__new__(RequestAwaiter)
    awaiter.request, awaiter.state = request, state
    if not (done or loop_has_other_work(loop)):
        if operation.gives_status:
            state.prepare_status()
        done = poll_briefly(operation)
    if not done or state.withdrawn:
        awaiter.step = YIELD_AS_FUTURE
    elif operation is DONE and since_yield > CHEAP_YIELD_INTERVAL:
        awaiter.step = YIELD_ONE_TURN
    elif since_yield > YIELD_INTERVAL:
        awaiter.step = YIELD_AS_FUTURE  # so that a cancellation meanwhile gives the message back
    return awaiter


@cython.final
@cython.freelist(8)
cdef class RequestAwaiter:
    """The iterator of one `await`, which yields at most once. A generator would cost more."""

    cdef object request
    cdef RequestState state
    cdef AwaitStep step

    def __iter__(self):
        return self

    def __await__(self):  # gives the type the table that `am_send` is in
        return self

    def __next__(self):
        cdef int is_result = False
        value = step_awaiter(self, &is_result)
        if not is_result:
            return value
        if value is None:
            raise StopIteration  # which makes no exception object
        raise StopIteration(value)

    def send(self, value):
        return next(self)

    def throw(self, *exception):
        return (_ for _ in ()).throw(*exception)

    def close(self):
        pass


cdef object step_awaiter(object iterator, int* is_result):
    global last_yield
    cdef RequestAwaiter awaiter = <RequestAwaiter>iterator
    cdef AwaitStep step = awaiter.step
    if step == YIELD_AS_FUTURE or step == YIELD_ONE_TURN:
        awaiter.step = RESUME_AFTER_YIELD
        return awaiter.request if step == YIELD_AS_FUTURE else None
    is_result[0] = True
    if step == GIVE_RESULT:
        return awaiter.state.result()
    last_yield = core.nanoseconds()
    return future_result(awaiter.request, awaiter.state)


set_await_step(<PyTypeObject*>RequestAwaiter, step_awaiter)


cdef loop_for(RequestState state):
    """The loop for which this thread is using a request, whether or not that loop runs."""
    if (loop := running_loop()) is not None:
        return loop
    # `run_until_complete` names its loop only to `ensure_future`, which asks the request whether it
    # belongs there. The answer is kept for the callback that is added next.
    thread, caller = PyThread_get_thread_ident(), asyncio_caller()
    if caller is not None and caller.f_code.co_name.endswith("ensure_future"):
        loop = frame_variable(caller, "loop")
    empty = {}
    with cython.critical_section(state):
        if state.named_loops is None:
            state.named_loops = empty
    if loop is not None:
        state.named_loops[thread] = loop
        return loop
    loop = state.named_loops.get(thread)
    return asyncio_module().get_event_loop() if loop is None or loop.is_closed() else loop


cdef bint future_done(RequestState state) except -1:
    cdef Operation operation = state.current()
    if operation is None or state.is_cancelled():
        return True
    if not operation.done:
        poll()
        if not operation.done:
            return False
    operation.release_buffer()
    caller = asyncio_caller()
    return caller is None or not needs_callback(state, caller)


cdef check_future_done(RequestState state):
    if state.is_cancelled():
        if state.withdrawn and not state.is_pending():
            state.collect(None)
        raise state.cancelled_error()
    cdef Operation operation = state.current()
    if not (operation is None or operation.done or future_done(state)):
        raise asyncio_module().InvalidStateError("the request is still pending")


cdef bint is_read_for_relay(request, RequestState state) except -1:
    """Whether asyncio is reading the result for a future of its own, whose relay now holds it."""
    if state.relay is None and not state.is_unread():  # the program has been given it already
        return False
    return (caller := asyncio_caller()) is not None and hold_in_relay(request, state, caller)


cdef future_result(request, RequestState state):
    check_future_done(state)
    return state.held_result() if is_read_for_relay(request, state) else state.result()


cdef future_exception(request, RequestState state):
    check_future_done(state)
    if (error := state.failure()) is not None and not is_read_for_relay(request, state):
        state.consume()
    return error


cdef future_add_callback(request, RequestState state, callback, context):
    cdef Operation operation = state.current()
    state.begin_wait()
    if operation is not None:
        operation.release_buffer()
    if context is None:
        context = PyContext_CopyCurrent()
    add_relayed_callback(loop_for(state), request, state, callback, context)


cdef Py_ssize_t future_remove_callback(RequestState state, callback) except -1:
    cdef DoneCallback waiter
    cdef Py_ssize_t count = 0
    if state.named_loops is not None:  # `run_until_complete` is over, so another loop may follow
        state.named_loops.pop(PyThread_get_thread_ident(), None)
    for waiter in state.pending_callbacks():
        if waiter.callback == callback:
            count += waiter.remove()
    return count
