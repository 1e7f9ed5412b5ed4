"""Driving the engine from a program's event loop, and delivering completions to that loop.

Each loop that awaits requests has a driver, with an eventfd that the loop watches. While the
eventfd is readable, the loop calls `turn` once in each of its iterations. The invariant: if the
loop has waiters, either the eventfd is readable, or the driver listens to the engine.

A descriptor does this job better than `call_soon`. Any thread can write to it without running
Python code. And it stays readable until the driver has finished its work, so a signal handler that
raises in the middle of a turn loses nothing: the next turn carries on.
"""


cdef extern from "Python.h":
    """
    /* Leave the current context, and return it; or None, if none was entered. */
    static PyObject* mpiaio_leave_context(void) {
        PyObject* context = Py_XNewRef(PyThreadState_Get()->context);
        if (context != NULL && PyContext_Exit(context) == 0) return context;
        PyErr_Clear();
        Py_XDECREF(context);
        Py_RETURN_NONE;
    }
    """
    object leave_context "mpiaio_leave_context" ()


cdef object deque_append = deque.append, deque_popleft = deque.popleft
cdef dict loop_drivers = {}
drivers = loop_drivers
os.register_at_fork(after_in_child=loop_drivers.clear)


cdef class LoopWaiter(Operation):
    """Something to do on a loop once an operation, which reports to this one, is done."""

    cdef LoopDriver driver  # None if the operation was done from the start

    cdef int resume(self, Operation child) except -1:
        # The engine calls this on whichever thread finds the completion, so it runs no Python code.
        return self.driver.enqueue(self)

    cdef int deliver(self) except -1:
        return 0


@cython.final
cdef class LoopDriver:
    cdef readonly object loop
    cdef readonly unsigned long thread  # that last added a waiter
    cdef object loop_queue  # the loop's own queue of callbacks that are ready to run
    cdef readonly int wake_fd

    # Any thread changes these, in a critical section on the driver.
    cdef object completed  # a deque of the waiters to deliver
    cdef Py_ssize_t waiters  # added, and neither delivered nor removed yet
    cdef set pending  # those of them that are not queued for delivery
    cdef bint awake  # `wake_fd` is readable
    cdef bint has_news  # a waiter was added or removed since this turn began

    # Only the loop's thread uses these.
    cdef set deferred  # (function, argument) pairs, each called once at the start of the next turn
    cdef int64_t poll_until
    cdef bint listening, watches_engine

    def __cinit__(self, loop):
        self.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
        if self.wake_fd < 0:
            PyErr_SetFromErrno(OSError)
        self.loop, self.loop_queue = loop, ready_queue_of(loop)
        self.completed, self.deferred, self.pending = deque(), set(), set()

    def __dealloc__(self):
        if self.wake_fd >= 0:
            close(self.wake_fd)

    cdef int add(self, LoopWaiter waiter) except -1:
        with cython.critical_section(self):
            self.thread = <unsigned long>PyThread_get_thread_ident()
            waiter.driver = self
            self.pending.add(waiter)
            self.waiters += 1
            self.has_news = True
            self.wake()
        return 0

    cdef bint remove(self, LoopWaiter waiter) except -1:
        """False if it is too late, because the waiter has been queued for delivery."""
        with cython.critical_section(self):
            if waiter not in self.pending:
                return False
            self.pending.discard(waiter)
            self.waiters -= 1
            if not self.waiters:  # the next turn stops listening
                self.has_news = True
                self.wake()
        return True

    cdef int enqueue(self, LoopWaiter waiter) except -1:
        """Have the waiter delivered. Of several calls for one waiter, only the first counts."""
        with cython.critical_section(self):
            if waiter in self.pending:
                deque_append(self.completed, waiter)
                self.pending.discard(waiter)
                self.wake()
        return 0

    cdef void wake(self) noexcept:
        if not self.awake:
            self.awake = True
            eventfd_write(self.wake_fd, 1)

    def awaited(self):
        """The operations for which callbacks wait on this loop. Any thread may ask."""
        with cython.critical_section(self):
            waiters = list(self.pending)
        return [(<DoneCallback?>waiter).operation for waiter in waiters]

    cdef bint has_other_work(self) except -1:
        return self.waiters > 0 or len(self.loop_queue) > 0

    def turn(self):
        """Poll once, deliver what has completed, and decide whether to poll in the next turn."""
        cdef bint worked
        with cython.critical_section(self):
            worked, self.has_news = self.has_news, False
        self.stop_listening()
        while self.deferred:
            function, argument = self.deferred.pop()
            function(argument)
        if self.waiters:
            worked |= poll()
        worked |= <bint>self.deliver_completed()
        if not self.waiters:
            self.sleep()
        elif worked:
            self.poll_until = core.nanoseconds() + poll_time
        elif core.nanoseconds() >= self.poll_until or not (self.loop_queue or yield_processor()):
            self.sleep()

    def deliver_completed(self):
        """Run the callbacks that are due. True if there were any.

        Those that become due meanwhile wait for the next turn, so that timers and I/O get theirs.
        """
        if not self.completed:
            return False
        # A callback may run the loop itself, as nest_asyncio lets a notebook do. The loop could not
        # call `turn` again while the context of its reader stayed entered.
        context = leave_context()
        try:
            self.deliver_first(len(self.completed))
        finally:
            if context is not None:
                PyContext_Enter(context)
        return True

    cdef int deliver_first(self, Py_ssize_t count) except -1:
        cdef LoopWaiter waiter
        for _ in range(count):
            # Left pending, a signal's handler would raise in the first line of the next callback.
            PyErr_CheckSignals()
            with cython.critical_section(self):
                if not self.completed:  # a callback has run the loop itself
                    break
                waiter = <LoopWaiter>deque_popleft(self.completed)
                self.waiters -= 1
            try:
                waiter.deliver()
            except (SystemExit, KeyboardInterrupt):
                raise
            except BaseException as error:
                report = {"message": f"Exception in callback {waiter!r}", "exception": error}
                self.loop.call_exception_handler(report)
        return 0

    cdef int sleep(self) except -1:
        """Take no more turns until a frame arrives, or `wake` is called."""
        cdef uint64_t count
        if self.waiters:
            if not self.watches_engine:
                for fd in descriptors():
                    watch_on_loop(self.loop, fd, self.engine_is_readable)
                self.watches_engine = True
            core.engine_listen(engine, True)
            self.listening = True
            if poll():  # a frame that came before the driver listened has woken nobody
                self.has_news = True
        with cython.critical_section(self):
            if not (self.has_news or self.completed):
                self.awake = False
                eventfd_read(self.wake_fd, &count)
        return 0

    cdef int stop_listening(self) except -1:
        if self.listening:
            self.listening = False
            core.engine_listen(engine, False)
        return 0

    def engine_is_readable(self):
        if not self.waiters:  # the wake-up is for another loop or thread
            self.watches_engine = False
            for fd in descriptors():
                self.loop.remove_reader(fd)
            return
        cdef bint was_awake
        with cython.critical_section(self):
            was_awake, self.has_news = self.awake, True
            self.wake()
        core.engine_acknowledge(engine)
        dispatch(True)
        if not was_awake:
            self.turn()


cdef watch_on_loop(loop, int fd, callback):
    # A reader keeps the context in which it was added, and so would keep a task's variables alive.
    contextvars.Context().run(loop.add_reader, fd, callback)


cdef ready_queue_of(loop):
    """The loop's queue of callbacks that are ready to run, or an empty tuple if none is found.

    No loop has an interface for this. asyncio's keeps a deque in `_ready`. So does uvloop, in a
    field that only the garbage collector's view shows.
    """
    if isinstance(queue := getattr(loop, "_ready", None), deque):
        return queue
    queues = [each for each in gc.get_referents(loop) if type(each) is deque]
    return queues[0] if len(queues) == 1 else ()


cdef LoopDriver driver_of(loop):
    cdef LoopDriver driver = <LoopDriver>loop_drivers.get(loop)
    if driver is not None:
        return driver
    for old in list(loop_drivers):
        if old.is_closed() and (driver := <LoopDriver>loop_drivers.pop(old, None)) is not None:
            driver.stop_listening()
    driver = LoopDriver(loop)
    watch_on_loop(loop, driver.wake_fd, driver.turn)
    loop_drivers[loop] = driver
    return driver


cdef bint loop_has_other_work(loop) except -1:
    """Whether another task could run: one is ready, or waits for a request."""
    return loop is not None and driver_of(loop).has_other_work()
