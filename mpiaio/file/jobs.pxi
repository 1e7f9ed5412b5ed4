"""Where a file's system calls run: in the caller of a blocking call, or else on a worker."""


cdef extern from "mpiaio/core/file_transfer.h" nogil:
    ctypedef struct FileTransfer:
        int fd
        bint writing, is_direct, ascends
        const core.Typerep* filetype
        int64_t disp, offset
        core.Buffer buffer
        int64_t done
        int error

    bint transfer_piece(FileTransfer*)
    bint transfer_is_brief(const FileTransfer*)
    bint transfer_has_gaps(const FileTransfer*)


cdef class ViewBase:
    cdef public Typerep typerep
    cdef public int64_t disp, etype_size, native_reach
    cdef public bint ascends


cdef FileTransfer transfer_of(
    descriptor, ViewBase view, int64_t offset, BufferDescriptor desc, bint writing
) except *:
    return FileTransfer(
        descriptor.fd, writing, descriptor.is_direct, view.ascends, &view.typerep.node, view.disp,
        offset, core_buffer_of(desc), 0, 0,
    )


cdef object transfer_error(const FileTransfer* record):
    """An `OSError`, unless it is the buffer's GPU that has failed."""
    try:
        check_copies(&record.buffer)
    except errors.MPIError as error:
        return error
    return OSError(record.error, os.strerror(record.error))


cdef class FileJob(Operation):
    cdef object submit, function, arguments
    cdef bint is_taken  # it is no longer for a caller to perform
    cdef bint has_worker  # it may be submitted twice, after an interrupt

    def __init__(self, submit, function, *arguments):
        self.submit, self.function, self.arguments = submit, function, arguments

    cdef int expedite(self) except -1:
        if not self.is_taken:
            self.is_taken = True
            try:
                self.submit(self)
            except Exception as error:
                self.fail(error)
            except BaseException:  # a signal handler's, before or after the job was queued
                hand_over(self.submit, self)
                raise
        return 0

    def perform(self):
        with cython.critical_section(self):
            had_worker, self.has_worker = self.has_worker, True
        if not had_worker:
            self.work(True)

    cdef int work(self, bint to_the_end) except -1:
        self.is_taken = True
        try:
            value = self.function(*self.arguments)
        except BaseException as error:
            self.fail(error)
        else:
            self.function = self.arguments = None  # whoever hears of the end may resize the buffer
            self.finish(value)
        return 0


@cython.final
cdef class Transfer(FileJob):
    cdef FileTransfer record

    def __init__(
        self, submit, descriptor, ViewBase view not None, int64_t offset,
        BufferDescriptor desc not None, bint writing,
    ):
        self.submit, self.arguments = submit, (descriptor, view, desc)
        self.record = transfer_of(descriptor, view, offset, desc, writing)

    def is_brief(self):
        return transfer_is_brief(&self.record)

    cdef int work(self, bint to_the_end) except -1:
        # A worker keeps off the GIL for all pieces: taking it back takes 5 ms while the program
        # computes.
        cdef bint has_ended
        with nogil:
            has_ended = transfer_piece(&self.record)
            while to_the_end and not has_ended:
                has_ended = transfer_piece(&self.record)
        if has_ended:
            error = transfer_error(&self.record) if self.record.error else None
            self.arguments = None  # as above
            if error is not None:
                self.fail(error)
            else:
                self.finish(self.record.done)
        return 0


cdef CallerDriven main_threads_call = None  # the one that a signal handler would hold up


@cython.final
cdef class CallerDriven(Operation):
    cdef object steps  # None once they have ended, or go on in the background
    cdef readonly Operation awaited
    cdef bint running

    def __init__(self, steps):
        self.steps = steps
        self.step()

    cdef void expose(self, bint is_unfinished) noexcept:
        global main_threads_call
        if PyThread_get_thread_ident() == main_thread:
            main_threads_call = self if is_unfinished else None

    cdef int step(self) except -1:
        cdef PyObject* sent = NULL
        self.running = True
        try:
            returned = PyIter_Send(self.steps, None, &sent) == PYGEN_RETURN
            outcome = <object>sent
            Py_XDECREF(sent)
            self.awaited = None if returned else <Operation?>outcome
        except BaseException as error:
            self.steps = self.awaited = None
            self.fail(error)
            if not isinstance(error, Exception):
                raise
        else:
            if returned:
                self.steps = None
                self.finish(outcome)
        finally:
            self.running = False
            self.expose(self.steps is not None)
        return 0

    cdef int detach(self) except -1:
        if self.steps is not None and not self.running:
            steps, self.steps = self.steps, None
            self.expose(False)
            self.awaited = start(steps)
            self.awaited.report_to(self)
        return 0

    cdef int resume(self, Operation child) except -1:
        if self.set_done(child.value, child.error):
            self.announce()
        return 0

    cdef run(self):
        cdef void* outer_call
        interrupts = None
        self.expose(self.steps is not None)
        try:
            while True:
                PyErr_CheckSignals()  # here, an exception fails no step
                if self.steps is None:
                    break
                awaited = self.awaited
                if awaited is None or awaited.done:
                    self.step()
                elif isinstance(awaited, FileJob) and not (<FileJob>awaited).is_taken:
                    (<FileJob>awaited).work(False)
                    if not awaited.done:
                        interrupts = interrupts or InterruptWatch()
                        interrupts.check()
                else:
                    outer_call = enter_own_call(awaited)
                    try:
                        wait(awaited)
                    finally:
                        leave_own_call(outer_call)
        except BaseException:
            self.detach()
            raise
        wait_or_withdraw(self)
        return self.result()


def drive(begin, *arguments):
    try:
        call = <CallerDriven?>begin(*arguments, True)
    except BaseException:  # a signal handler's may strike after the first step
        detach_interrupted_call()
        raise
    call.run()
    return call


def detach_interrupted_call():
    if PyThread_get_thread_ident() == main_thread and main_threads_call is not None:
        call = main_threads_call
        call.detach()


def _forget_parents_call():
    global main_threads_call
    main_threads_call = None


os.register_at_fork(after_in_child=_forget_parents_call)
