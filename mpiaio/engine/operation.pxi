"""Operations: whatever completes once, with listeners.

Without the GIL, to replace an object in a field frees it under a thread that is reading the field.
So once other threads can reach an operation, that is done only in its critical section.
"""

cdef Operation DONE


cdef extern from "Python.h":
    void PyObject_GC_Track(void*)
    void PyObject_GC_UnTrack(void*)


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

    cdef release_buffer(self):
        """The program knows that it is complete, or may learn so unseen, and can use its buffer."""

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
        cdef Py_ssize_t index
        with cython.critical_section(self):
            if self.parent is parent:
                self.parent = None
                return 0
            for index in range(len(self.listeners or ())):
                if self.listeners[index] is parent:
                    del self.listeners[index]
                    break
        return 0

    def notify(self, callback):
        with cython.critical_section(self):
            self.make_listeners()
            if not self.done:
                self.listeners.append(callback)
                return
        callback(self)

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
        if self.parent is not None or self.listeners:
            add_finished(self)
            dispatch(False)
        return 0

    cpdef finish(self, value=None):
        if self.set_done(value, None):
            self.announce()

    cpdef fail(self, error):
        if self.set_done(None, error):
            self.announce()

    @cython.final
    cdef inline int decode_value(self) except -1:
        return 0 if self.decode is None else self.apply_decode()

    cdef int apply_decode(self) except -1:
        with cython.critical_section(self):
            decode, value = self.decode if self.done else None, self.value
        if decode is None or self.error is not None or self.cancelled:
            return 0
        try:
            value = decode(value)
        except Exception as error:
            self.note_sender(error)
            with cython.critical_section(self):
                if self.decode is not None and self.error is None and not self.cancelled:
                    self.error = error
            return 0
        with cython.critical_section(self):
            if self.decode is not None and not self.cancelled:  # else another thread was faster
                self.value, self.decode = value, None
        return 0

    cdef int note_sender(self, error) except -1:
        """`decode` has raised. If it was unpickling a message, say whose."""
        return 0

    cpdef result(self):
        if not self.done:
            raise RuntimeError("the operation is still pending")
        self.consume()
        self.decode_value()
        if self.error is not None:
            raise callbacks.deliver_error(self.error)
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

    @cython.final
    cdef inline int adopt(self, core.Request* request, bint blocking=False) except -1:
        """Most blocking calls end within their first spin, and so need no completion event."""
        self.request = request
        if blocking and not core.load_acquire(&request.done):
            core.engine_spin(engine, &request.done, spin_time)
        if not core.load_acquire(&request.done):
            if core.request_adopt(request, self.give_to_engine()):
                return 0
            self.take_from_engine()
        return self.collect()

    @cython.final
    cdef inline void* give_to_engine(self) noexcept:
        # While the engine holds it, it cannot be garbage. There may be millions like it, which each
        # full collection would visit.
        Py_INCREF(self)
        PyObject_GC_UnTrack(<void*>self)
        self.adopted = True
        return <void*>self

    @cython.final
    cdef inline void take_from_engine(self) noexcept:
        self.adopted = False
        PyObject_GC_Track(<void*>self)
        Py_DECREF(self)  # the caller has a reference too

    cdef int handle_event(self) except -1:
        if not core.load_acquire(&self.request.done):
            return self.take_owner_step()
        self.take_from_engine()
        try:
            self.collect()
        except BaseException:  # a signal handler's, while the error was being worded
            hand_over(CoreOperation._collect_again, self)
            raise
        return 0 if self.parent is None and not self.listeners else self.tell_listeners()

    def _collect_again(self):
        self.collect()
        self.tell_listeners()

    @cython.final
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
        self.set_done(value, None if failure == NULL else self.error_for(failure))
        return 0

    @cython.final
    cdef object error_for(self, core.Failure* failure):
        """Takes over the reference to the failure."""
        error = take_error(failure)
        if isinstance(error, errors.ProcessFailed):
            error.ranks = self.failed_ranks(error)
        return error

    cdef tuple failed_ranks(self, error):
        return ()

    cdef object final_value(self, core.Request* request):
        """Its value. This runs no Python code, and runs again if `collect` is interrupted."""
        return None

    cdef int take_owner_step(self) except -1:
        """The request is not done, but has paused for something that only Python can do."""
        return 0

    @cython.final
    cdef inline int release_request(self) except -1:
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


def finished(value):
    cdef Operation operation = Operation.__new__(Operation)
    operation.value, operation.done = value, True
    return operation


DONE = finished(None)  # every send that completes at its call
