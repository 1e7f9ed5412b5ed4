"""Operations, the dispatch of the core's events to them, and coroutines over them.

Python runs a signal handler in the main thread, between any two bytecodes, and the handler may
raise. So the main thread runs none of the library's Python for an operation other than the one that
it is starting or is blocked in. It hands such steps to the control thread. Compiled listeners
cannot be interrupted, and run in whichever thread finds the completion.

Without the GIL, to replace an object in a field frees it under a thread that is reading the field.
So once other threads can reach an operation, that is done only in its critical section.
"""

cdef Operation DONE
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

    enum: PYGEN_RETURN
    void PyObject_GC_Track(void*)
    void PyObject_GC_UnTrack(void*)
    int PyIter_Send(object, object, PyObject**) except -1

cdef extern from "<pthread.h>":
    int pthread_atfork(void (*)() noexcept, void (*)() noexcept, void (*)() noexcept)


cdef object handed_over = deque()  # a function and its argument, for the control thread
cdef object take_handed_over = handed_over.popleft
cdef unsigned long main_thread = 0, control_thread = 0  # the second is 0 unless it runs
cdef int steps_on_control_thread = 0


cdef class Operation:
    cdef readonly bint done  # the core's waits watch this word
    cdef public object error
    cdef public int source, tag
    cdef public int64_t nbytes
    cdef public bint cancelled, gives_status
    cdef public object decode
    cdef object value
    cdef readonly bint consumed  # its result was read, so it can no longer be withdrawn
    cdef readonly int sleepers  # threads that sleep in a wait for it
    cdef Operation parent  # the first listener, which needs no list
    cdef list listeners  # operations to resume, and observers to call
    cdef Operation next_finished  # see `announce`
    cdef object __weakref__

    def __cinit__(self):
        self.source, self.tag = core.ANY_SOURCE, core.ANY_TAG

    @classmethod
    def __class_getitem__(cls, result_type):
        return cls

    cdef int handle_event(self) except -1:
        """The core has queued an event whose owner this is."""
        return 0

    cdef int resume(self, Operation child) except -1:
        """An operation that reports to this one is done."""
        return 0

    def _resume(self, Operation child):
        self.resume(child)

    cdef int consume(self) except -1:
        self.consumed = True
        return 0

    cdef int reserve_buffer(self) except -1:
        """The program goes on while it is pending, and must leave its buffer alone for now."""
        return 0

    cpdef release_buffer(self):
        pass

    cdef int expedite(self) except -1:
        """A step of the library's own follows it, which must not wait for the program's return."""
        return 0

    cdef int make_listeners(self) except -1:
        """Allocating can start a collection, which lets other threads use the operation."""
        cdef list empty
        if self.listeners is None:
            empty = []
            if self.listeners is None:
                self.listeners = empty
        return 0

    cdef int report_to(self, Operation parent) except -1:
        """Resume `parent` when this operation is done: now, if it is."""
        with cython.critical_section(self):
            if not self.done:
                if self.parent is None and not self.listeners:
                    self.parent = parent
                    return 0
                self.make_listeners()
            if not self.done:
                self.listeners.append(parent)
                return 0
        return parent.resume(self)

    cdef int stop_reporting_to(self, Operation parent) except -1:
        """Undo one call of `report_to`, unless `parent` has been resumed already."""
        with cython.critical_section(self):
            if self.parent is parent:
                self.parent = None
                return 0
        self.forget(parent)
        return 0

    cpdef notify(self, callback):
        with cython.critical_section(self):
            self.make_listeners()
            if not self.done:
                self.listeners.append(callback)
                return
        callback(self)

    cpdef forget(self, callback):
        cdef Py_ssize_t index
        with cython.critical_section(self):
            for index in range(len(self.listeners or ())):
                if self.listeners[index] is callback:
                    del self.listeners[index]
                    return

    def then(self, callback):
        if self.done:
            callback(self)
            return
        cdef Continuation continuation = Continuation.__new__(Continuation)
        continuation.callback = callback
        self.report_to(continuation)
        self.expedite()

    cdef bint set_done(self, value, error) except -1:
        """False if it was done already. Otherwise the caller must see to its listeners."""
        with cython.critical_section(self):
            if self.done:
                return False
            self.value = value
            if error is not None:
                self.error = error
            core.store_release(<int*>&self.done, True)
            if self.sleepers:
                core.engine_wake(engine, <int*>&self.done)
        return True

    cdef int tell_listeners(self) except -1:
        try:
            while True:
                with cython.critical_section(self):
                    listener, self.parent = self.parent, None
                    if listener is None and self.listeners:
                        listener = self.listeners.pop(0)
                if listener is None:
                    return 0
                if isinstance(listener, Operation):
                    (<Operation>listener).resume(self)
                else:
                    listener(self)
        except BaseException:
            hand_over(Operation._tell_listeners, self)  # the others must still be told
            raise

    def _tell_listeners(self):
        self.tell_listeners()

    cdef int announce(self) except -1:
        """Tell its listeners: at once, or else after the listener that this thread is in."""
        global first_finished, last_finished
        if self.parent is None and not self.listeners:
            return 0
        if last_finished == NULL:
            Py_INCREF(self)
            first_finished = <void*>self
        else:
            (<Operation>last_finished).next_finished = self
        last_finished = <void*>self
        dispatch(False)
        return 0

    cpdef finish(self, value=None):
        if self.set_done(value, None):
            self.announce()

    cpdef fail(self, error):
        if self.set_done(None, error):
            self.announce()

    cdef int decode_value(self) except -1:
        if self.decode is None:
            return 0
        with cython.critical_section(self):
            decode, value = self.decode, self.value
        if decode is None or self.error is not None or self.cancelled:
            return 0
        try:
            value = decode(value)
        except Exception as error:
            with cython.critical_section(self):
                if self.decode is not None and self.error is None and not self.cancelled:
                    self.error = error
            return 0
        with cython.critical_section(self):
            if self.decode is not None and not self.cancelled:  # else another thread was faster
                self.value, self.decode = value, None
        return 0

    cpdef result(self):
        if not self.done:
            raise RuntimeError("the operation is still pending")
        self.consume()
        self.decode_value()
        if self.error is not None:
            raise faults.delivered(self.error)
        return None if self.cancelled else self.value

    cpdef cancel(self):
        pass

    cpdef bint withdraw(self) except -1:
        return False

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        if not self.done:
            return self
        if self.error is not None:  # for a coroutine operation, which may keep it from the program
            self.consume()
            raise self.error
        value = self.result()
        if value is None:
            raise StopIteration
        raise StopIteration(value)


@cython.no_gc_clear
cdef class CoreOperation(Operation):
    """An operation that stands for one of the core's requests, and keeps its buffers alive."""

    cdef core.Request* request
    cdef bint adopted  # the engine holds a reference, which it gives up with its event

    def __dealloc__(self):
        if self.request != NULL:
            core.request_release(self.request)
            dispatch_later()

    cdef int adopt(self, core.Request* request, bint blocking=False) except -1:
        """Most blocking calls end within their first spin, and so need no completion event."""
        self.request = request
        if blocking and not core.load_acquire(&request.done):
            core.engine_spin(engine, &request.done, spin_time)
        if not core.load_acquire(&request.done):
            # While the engine holds it, it cannot be garbage. There may be millions like it,
            # which each full collection would visit.
            Py_INCREF(self)
            PyObject_GC_UnTrack(<void*>self)
            self.adopted = True
            if core.request_adopt(request, <void*>self):
                return 0
            self.adopted = False
            PyObject_GC_Track(<void*>self)
            Py_DECREF(self)
        return self.collect()

    cdef int handle_event(self) except -1:
        if not core.load_acquire(&self.request.done):
            return self.perform_task()
        PyObject_GC_Track(<void*>self)
        self.adopted = False
        Py_DECREF(self)  # the caller has a reference too
        try:
            self.collect()
        except BaseException:  # a signal handler's, while the error was being worded
            hand_over(CoreOperation._collect_again, self)
            raise
        return 0 if self.parent is None and not self.listeners else self.tell_listeners()

    def _collect_again(self):
        self.collect()
        self.tell_listeners()

    cdef int collect(self) except -1:
        """Take the outcome of the request, which is done."""
        cdef core.Failure* failure = NULL
        with cython.critical_section(self):
            if self.done:  # it was withdrawn meanwhile
                return 0
            self.source, self.tag = self.request.source, self.request.tag
            self.nbytes, self.cancelled = self.request.nbytes, self.request.cancelled
            failure = core.failure_retain(self.request.failure)
            value = self.final_value(self.request)
        try:
            error = None if failure == NULL else error_of(failure)
        finally:
            core.failure_release(failure)
        self.set_done(value, error)
        return 0

    cdef object final_value(self, core.Request* request):
        """Its value. This runs no Python code, and runs again if `collect` is interrupted."""
        return None

    cdef int perform_task(self) except -1:
        """The request is not done, but has paused for something that only Python can do."""
        return 0

    cdef int release_request(self) except -1:
        cdef core.Request* request = NULL
        with cython.critical_section(self):
            if self.done and not self.adopted:
                request, self.request = self.request, NULL
        if request != NULL:
            core.request_release(request)
            dispatch_later()  # the credit that it returns may complete another thread's send
        return 0

    cdef int expedite(self) except -1:
        with cython.critical_section(self):
            if self.adopted:
                core.request_continue(self.request)
        dispatch(False)  # the progress thread may have completed it, and told nobody
        return 0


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
    handed_over.append((function, argument))
    eventfd_write(core.engine_event_descriptor(engine), 1)
    return 0


cdef bint control_thread_has_steps() noexcept:
    return steps_on_control_thread or len(handed_over)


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
    global steps_on_control_thread
    with cython.critical_section(handed_over):
        if not len(handed_over):  # while there is no control thread, any thread takes steps
            return 0
        function, argument = take_handed_over()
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
    owner = <Operation>core.event_owner(event)
    return owner.handle_event()


cdef bint dispatch(bint waiting) except -1:
    """Act on the core's events, and tell the listeners of what has finished. True if there was any.

    Inside a listener this is left to the outer loop, so that the stack stays flat, unless the
    listener itself is `waiting`.
    """
    global dispatching
    cdef core.Event* event
    cdef bint worked = False
    if not (core.engine_has_events(engine) or first_finished != NULL or len(handed_over)):
        return False
    if dispatching and not waiting:
        return False
    dispatching += 1
    try:
        while True:
            if first_finished != NULL:
                take_finished().tell_listeners()
            elif (event := core.engine_next_event(engine)) != NULL:
                dispatch_event(event)
            elif len(handed_over) and control_thread in (0, PyThread_get_thread_ident()):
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


# ---- Coroutines ----

@cython.final
cdef class CoroutineOperation(Operation):
    cdef object steps, undo
    cdef readonly Operation awaited
    cdef bint running
    cdef bint confined  # to the control thread, where it began, so it can share that one's state

    cdef int resume(self, Operation child) except -1:
        if self.confined and control_thread not in (0, PyThread_get_thread_ident()):
            return hand_over(self._resume, child)
        return self.run() if may_run_python(self) else hand_over(self._resume, child)

    cdef int run(self) except -1:
        cdef PyObject* sent = NULL
        cdef Operation child
        cdef bint returned
        while True:
            with cython.critical_section(self):
                steps, self.running = self.steps, not self.done
            if not self.running:
                return self.stop()
            try:
                returned = PyIter_Send(steps, None, &sent) == PYGEN_RETURN
                outcome = <object>sent
                Py_XDECREF(sent)
                child = None if returned else <Operation?>outcome
            except BaseException as error:
                with cython.critical_section(self):
                    self.running = False
                    self.steps = self.awaited = None
                self.fail(error)
                if isinstance(error, Exception):
                    return 0
                raise
            with cython.critical_section(self):
                self.running = False
                last_awaited, self.awaited = self.awaited, child
            if returned:
                self.finish(outcome)
            elif not child.done and not self.done:
                child.report_to(self)
                return child.expedite()

    cdef int stop(self) except -1:
        with cython.critical_section(self):
            if self.running:  # the thread that steps it will stop it
                return 0
            steps, self.steps, self.awaited = self.steps, None, None
        if steps is not None and self.cancelled:
            steps.close()
        return 0

    cpdef bint withdraw(self) except -1:
        if self.cancelled:
            return True
        if self.undo is None or self.consumed or not self.undo():
            return False
        cdef bint was_pending
        with cython.critical_section(self):
            # Undoing it may have failed it, on another thread.
            self.cancelled, last_error, self.error = True, self.error, None
            was_pending = self.set_done(None, None)
        if was_pending:
            self.announce()
        self.stop()
        return True

    cpdef cancel(self):
        if not self.done:
            self.withdraw()


def start(steps, withdraw=None):
    cdef CoroutineOperation operation = CoroutineOperation.__new__(CoroutineOperation)
    operation.steps, operation.undo = steps, withdraw
    operation.confined = PyThread_get_thread_ident() == control_thread
    operation.run()
    return operation


def finished(value):
    cdef Operation operation = Operation.__new__(Operation)
    operation.value, operation.done = value, True
    return operation


DONE = finished(None)  # every send that completes at its call


# ---- The process's engine ----

cdef void before_fork() noexcept:
    core.engine_before_fork(engine)


cdef void after_fork_in_parent() noexcept:
    core.engine_after_fork(engine, False)


cdef void after_fork_in_child() noexcept:
    core.engine_after_fork(engine, True)


def _make_engine():
    """A forked child gets its own. What it has inherited still points to the parent's."""
    global engine, main_thread, control_thread, steps_on_control_thread
    engine = new_engine()
    main_thread, control_thread, steps_on_control_thread = threading.main_thread().ident, 0, 0
    handed_over.clear()


_make_engine()
pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child)
os.register_at_fork(after_in_child=_make_engine)
