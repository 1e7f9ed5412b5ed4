"""The process's engine, and the dispatch of its events to operations.

Python runs a signal handler in the main thread, between any two bytecodes, and the handler may
raise. So the main thread runs none of the library's Python for an operation other than the one that
it is starting or is blocked in. It hands such steps to the control thread. Compiled listeners
cannot be interrupted, and run in whichever thread finds the completion.
"""

cdef core.Engine* engine


cdef extern from "Python.h":
    """
    static _Thread_local struct { int depth; void *own_call, *first, *last; } mpiaio_thread;
    """
    # This thread's state.
    int dispatching "mpiaio_thread.depth"
    void* own_call "mpiaio_thread.own_call"  # the operation that it is starting or is blocked in
    void* first_finished "mpiaio_thread.first"  # it has yet to tell these operations' listeners
    void* last_finished "mpiaio_thread.last"

cdef extern from "<pthread.h>":
    int pthread_atfork(void (*)() noexcept, void (*)() noexcept, void (*)() noexcept)


cdef object handed_over = deque()  # a function and its argument, for the control thread
cdef object take_handed_over = handed_over.popleft
cdef unsigned long main_thread = 0, control_thread = 0  # the second is 0 unless it runs
cdef int steps_handed_over = 0  # the length of `handed_over`, which every call looks at
cdef int steps_on_control_thread = 0


# ---- Which thread runs what ----

cdef void* enter_own_call(Operation operation) noexcept:
    global own_call
    cdef void* outer = own_call
    own_call = <void*>operation
    return outer


cdef void leave_own_call(void* outer) noexcept:
    global own_call
    own_call = outer


cdef bint may_run_python(Operation operation) noexcept:
    return (
        <void*>operation == own_call
        or not control_thread
        or PyThread_get_thread_ident() != main_thread
    )


cdef int hand_over(function, argument) except -1:
    global steps_handed_over
    step = function, argument
    with cython.critical_section(handed_over):
        handed_over.append(step)
        steps_handed_over += 1
    eventfd_write(core.engine_event_descriptor(engine), 1)
    return 0


cdef bint control_thread_has_steps() noexcept:
    return steps_on_control_thread or steps_handed_over


def set_control_thread(bint running):
    global control_thread
    control_thread = PyThread_get_thread_ident() if running else 0


def event_descriptor():
    return core.engine_event_descriptor(engine)


@cython.final
cdef class Continuation(Operation):
    """A listener that calls a step of the library's own, out of reach of signal handlers."""

    cdef object callback

    cdef int resume(self, Operation child) except -1:
        if may_run_python(self):
            self.callback(child)
        else:
            hand_over(self.callback, child)
        return 0


# ---- Dispatch ----

cdef void add_finished(Operation operation) noexcept:
    global first_finished, last_finished
    if last_finished == NULL:
        Py_INCREF(operation)
        first_finished = <void*>operation
    else:
        (<Operation>last_finished).next_finished = operation
    last_finished = <void*>operation


cdef Operation take_finished():
    global first_finished, last_finished
    cdef Operation operation = <Operation>first_finished, following = operation.next_finished
    Py_DECREF(operation)
    operation.next_finished = None
    if following is None:
        first_finished = last_finished = NULL
    else:
        Py_INCREF(following)
        first_finished = <void*>following
    return operation


cdef int run_handed_over() except -1:
    global steps_handed_over, steps_on_control_thread
    with cython.critical_section(handed_over):
        if not steps_handed_over:  # while there is no control thread, any thread takes steps
            return 0
        function, argument = take_handed_over()
        steps_handed_over -= 1
        steps_on_control_thread += 1
    try:
        function(argument)
    finally:
        with cython.critical_section(handed_over):
            steps_on_control_thread -= 1
    return 0


def _connect(tuple identity):
    callbacks.connect(callbacks.find_peer(*identity))


def _judge_stranded(_):
    callbacks.receives_stranded()


def _review_stalls(_):
    review_stalls(NULL)


cdef int dispatch_event(core.Event* event) except -1:
    cdef core.Peer* peer
    cdef Operation owner
    if event.kind == core.LINK_WANTED:
        peer = core.event_peer(event)
        try:
            return hand_over(_connect, (peer.job.decode(), peer.rank))
        finally:
            core.peer_drop_event(peer)
    if event.kind == core.RECEIVES_STRANDED:
        return hand_over(_judge_stranded, None)
    if event.kind == core.RECEIVES_STALLED:
        return hand_over(_review_stalls, None)
    owner = <Operation>core.event_owner(event)
    return owner.handle_event()


cdef inline bint has_events() noexcept:
    return core.engine_has_events(engine) or first_finished != NULL or steps_handed_over


cdef inline bint dispatch(bint waiting) except -1:
    """Act on the core's events, and tell the listeners of what has finished. True if there was any.

    Inside a listener this is left to the outer loop, so that the stack stays flat, unless the
    listener itself is `waiting`.
    """
    return has_events() and (waiting or not dispatching) and dispatch_all()


cdef bint dispatch_all() except -1:
    global dispatching
    cdef core.Event* event
    cdef bint worked = False
    dispatching += 1
    try:
        while True:
            if first_finished != NULL:
                take_finished().tell_listeners()
            elif (event := core.engine_next_event(engine)) != NULL:
                dispatch_event(event)
            elif steps_handed_over and control_thread in (0, PyThread_get_thread_ident()):
                run_handed_over()
            else:
                return worked
            worked = True
    except BaseException:
        while first_finished != NULL:  # the control thread does the rest
            hand_over(Operation._tell_listeners, take_finished())
        eventfd_write(core.engine_event_descriptor(engine), 1)
        raise
    finally:
        dispatching -= 1


cdef void dispatch_later() noexcept:
    """For a caller of the core that must run no listener itself, such as a destructor."""
    if core.engine_has_events(engine) and not dispatching:
        eventfd_write(core.engine_event_descriptor(engine), 1)


def dispatch_events():
    dispatch(True)


# ---- The process's engine ----

cdef void before_fork() noexcept:
    core.engine_before_fork(engine)


cdef void after_fork_in_parent() noexcept:
    core.engine_after_fork(engine, False)


cdef void after_fork_in_child() noexcept:
    core.engine_after_fork(engine, True)


def _make_engine():
    """A forked child gets its own. What it has inherited still points to the parent's."""
    global engine, main_thread, control_thread, steps_handed_over, steps_on_control_thread
    engine = new_engine()
    main_thread, control_thread = threading.main_thread().ident, 0
    steps_handed_over = steps_on_control_thread = 0
    handed_over.clear()


_make_engine()
pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child)
os.register_at_fork(after_in_child=_make_engine)
