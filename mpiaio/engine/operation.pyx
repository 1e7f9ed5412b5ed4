"""Operations, the queue that settles them, and the driver of composites."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF

from mpiaio.engine.doorbell cimport depart, doorbell
from mpiaio.engine.shield cimport call_shielded

from mpiaio import constants
from mpiaio.engine import faults


cdef extern from "Python.h":
    """
    static _Thread_local int mpiaio_settling;
    """
    int settling "mpiaio_settling"
    enum: PYGEN_RETURN
    bint PyObject_GC_IsTracked(object)
    void PyObject_GC_Track(void*)
    int PyIter_Send(object, object, PyObject**) except -1


cdef int ANY_SOURCE = constants.ANY_SOURCE
cdef int ANY_TAG = constants.ANY_TAG

cdef Operation first_ready = None
cdef Operation last_ready = None
cdef list postponed = []


cdef class Operation:
    def __cinit__(self):
        self.source = ANY_SOURCE
        self.tag = ANY_TAG

    @classmethod
    def __class_getitem__(cls, result_type):
        return cls

    cdef int conclude(self) except -1:
        """Work out the value or the error of an operation that has landed."""
        return 0

    cdef int resume(self, Operation child) except -1:
        """An operation that reports to this one is done."""
        return 0

    cdef int consume(self) except -1:
        self.consumed = True
        return 0

    cdef void reserve_buffer(self) noexcept:
        """It has become a request, so the program must leave its buffer alone for now."""

    cpdef release_buffer(self):
        pass

    cdef int report_to(self, Operation parent) except -1:
        """Resume `parent` when this operation, which is pending, is done."""
        if self.parent is None:
            self.parent = parent
        else:
            self.notify(parent._resume)
        return 0

    cdef int stop_reporting_to(self, Operation parent) except -1:
        """Undo one call of `report_to`, unless `parent` has been resumed already."""
        if self.parent is parent:
            self.parent = None
        elif self.callbacks:
            self.forget(parent._resume)
        return 0

    def _resume(self, Operation child):
        self.resume(child)

    cdef void leave_unattended(self) noexcept:
        if self.needs_frame and not self.unattended and not self.done:
            self.unattended = True
            doorbell.unattended += 1

    cdef void land(self) noexcept:
        """Complete it from inside the engine."""
        global first_ready, last_ready
        if self.queued:
            return
        self.queued = True
        if last_ready is None:
            first_ready = self
        else:
            last_ready.next_ready = self
        last_ready = self

    cdef int mark_done(self) except -1:
        if not PyObject_GC_IsTracked(self):  # see hide_from_collector
            PyObject_GC_Track(<void*>self)
        if not self.done:
            try:
                self.conclude()
            except BaseException as error:
                if not self.cancelled:
                    self.error = error
                if not isinstance(error, Exception):
                    self.land()
                    raise
            finally:
                self.done = True
        if self.unattended:
            self.unattended = False
            doorbell.unattended -= 1
        return 0

    cdef int run_callbacks(self) except -1:
        cdef Operation parent = self.parent
        try:
            if parent is not None:
                self.parent = None
                parent.resume(self)
            while self.callbacks:
                self.callbacks.pop(0)(self)
        except BaseException:
            self.land()  # the other callbacks must still run
            raise
        return 0

    cpdef finish(self, value=None):
        if self.done:
            return
        self.value = value
        self.done = True
        self.mark_done()
        if self.parent is not None or self.callbacks:
            self.land()
            settle(False)
            if not settling:
                depart()

    cpdef fail(self, error):
        if not self.done:
            self.error = error
            self.finish()

    cpdef notify(self, callback):
        if self.callbacks is None:
            self.callbacks = []  # first, since allocating may let another thread finish it
        if self.done:
            callback(self)
        else:
            self.callbacks.append(callback)

    cpdef forget(self, callback):
        if self.callbacks and callback in self.callbacks:
            self.callbacks.remove(callback)

    @property
    def listeners(self):
        return list(self.callbacks or ())

    def then(self, callback):
        self.leave_unattended()
        self.notify(callback)
        if not settling:
            depart()

    cdef int decode_value(self) except -1:
        decode = self.decode
        if decode is None or self.error is not None or self.cancelled:
            return 0
        try:
            value = decode(self.value)
        except Exception as error:
            self.error = error
        else:
            if self.decode is not None:  # else another reader was faster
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

    cpdef bint retract(self) except -1:
        return False

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        if not self.done:
            return self
        if self.error is not None:  # for a composite, which may keep it from the program
            self.consume()
            raise self.error
        value = self.result()
        if value is None:
            raise StopIteration
        raise StopIteration(value)


cdef bint settle(bint waiting) except -1:
    """Finish what has landed, and call back. True if there was anything.

    Inside a callback this is left to the outer loop, so that the stack stays flat, unless the
    callback itself is `waiting`.
    """
    global first_ready, last_ready, settling
    cdef Operation operation
    while waiting and postponed:
        (<Operation>postponed.pop(0)).land()
    if first_ready is None or (settling and not waiting):
        return False
    settling += 1
    try:
        while first_ready is not None:
            operation = first_ready
            first_ready, operation.next_ready = operation.next_ready, None
            if first_ready is None:
                last_ready = None
            operation.queued = False
            operation.mark_done()
            operation.run_callbacks()
            operation = None  # may run a finalizer, so not while the queue is being read
    except BaseException:
        doorbell.work_left = True
        depart()
        raise
    finally:
        settling -= 1
    return True


cdef class Composite(Operation):
    cdef object steps, undo
    cdef readonly Operation awaited
    cdef bint running

    cdef int resume(self, Operation child) except -1:
        cdef PyObject* sent = NULL
        cdef bint returned
        while not self.done:
            self.running = True
            try:
                returned = PyIter_Send(self.steps, None, &sent) == PYGEN_RETURN
                outcome = <object>sent
                Py_XDECREF(sent)
                if not returned:
                    child = <Operation?>outcome
            except BaseException as error:
                self.fail(error)
                if not isinstance(error, Exception):
                    raise
                break
            finally:
                self.running = False
            if returned:
                self.finish(outcome)
            elif not child.done and not self.done:
                self.awaited = child
                child.leave_unattended()
                return child.report_to(self)
        return self.stop()

    cdef int stop(self) except -1:
        steps, self.steps, self.awaited = self.steps, None, None
        if steps is not None and self.cancelled:
            steps.close()
        return 0

    cpdef bint retract(self) except -1:
        if self.cancelled:
            return True
        if self.undo is None or self.consumed or not self.undo():
            return False
        self.cancelled, self.error = True, None  # undoing it may have failed it, on another thread
        self.finish()
        if not self.running:  # else the thread that steps it will stop it
            self.stop()
        return True

    cpdef cancel(self):
        if not self.done:
            self.retract()


cdef class ShieldedComposite(Composite):
    cdef int resume(self, Operation child) except -1:
        return call_shielded(self._step, ())

    def _step(self):
        Composite.resume(self, None)


def start_shielded(steps):
    cdef Composite composite = ShieldedComposite.__new__(ShieldedComposite)
    composite.steps = steps
    composite.resume(None)
    return composite


def start(steps, retract=None):
    cdef Composite composite = Composite.__new__(Composite)
    composite.steps = steps
    composite.undo = retract
    composite.resume(None)
    return composite


def finished(value):
    cdef Operation operation = Operation.__new__(Operation)
    operation.value = value
    operation.done = True
    return operation


def later():
    cdef Operation operation = Operation.__new__(Operation)
    postponed.append(operation)
    doorbell.work_left = True
    return operation


def landed():
    cdef list found = []
    cdef Operation operation = first_ready
    while operation is not None:
        found.append(operation)
        operation = operation.next_ready
    return found


cpdef bint is_settling() noexcept:
    return settling > 0


def reset():
    """In a forked child: forget the parent's operations."""
    global first_ready, last_ready
    first_ready = last_ready = None
    postponed.clear()


DONE = finished(None)  # every send that completes at its call
