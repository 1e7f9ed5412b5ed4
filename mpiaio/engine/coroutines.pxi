"""Operations of several steps, as coroutines that await other operations."""


cdef extern from "Python.h":
    enum: PYGEN_RETURN
    int PyIter_Send(object, object, PyObject**) except -1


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
