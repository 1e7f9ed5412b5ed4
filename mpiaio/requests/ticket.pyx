"""The state of a request, and the hot paths of waiting for it and awaiting it."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.object cimport PyTypeObject
from libc.stdint cimport int32_t, int64_t

from mpiaio.engine.doorbell cimport depart
from mpiaio.engine.operation cimport DONE, Operation
from mpiaio.engine.progress cimport poll_briefly, poll_while_busy, wait, wait_or_retract
from mpiaio.transport.system cimport nanoseconds

from mpiaio import constants, errors


cdef extern from "Python.h":
    """
    static _Thread_local int64_t mpiaio_last_yield;
    #define mpiaio_set_slot(slot, owner, value) Py_TYPE(slot)->tp_descr_set(slot, owner, value)
    """
    int64_t last_yield "mpiaio_last_yield"
    int set_slot "mpiaio_set_slot" (object slot, object owner, object value) except -1
    object PyType_GenericAlloc(PyTypeObject*, Py_ssize_t)


cdef enum:
    YIELD_INTERVAL = 900_000  # ns for which a task may keep its loop through awaits that are done
    CHEAP_YIELD_INTERVAL = 850_000  # earlier at a buffered send, which has nothing to retract

cdef int ANY_SOURCE = constants.ANY_SOURCE
cdef int ANY_TAG = constants.ANY_TAG

cdef type request_class = None
cdef type status_class = None
cdef object state_slot = None, origin_slot = None


def use_classes(type request, type status):
    global request_class, status_class, state_slot, origin_slot
    request_class, status_class = request, status
    state_slot, origin_slot = request._state, request._origin


cdef class StatusFields:
    # `tomemory` exposes these, which lie together.
    cdef public int64_t _count
    cdef public int32_t _source, _tag, _error, _cancelled

    def __cinit__(self):
        self._source, self._tag = ANY_SOURCE, ANY_TAG

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, &self._count, sizeof(int64_t) + 4 * sizeof(int32_t), 0, flags)


cpdef fill_status(StatusFields status, Operation operation):
    if status is None:
        return
    if operation is None:
        operation = NOTHING
    status._source, status._tag, status._count = operation.source, operation.tag, operation.nbytes
    status._cancelled = operation.cancelled
    status._error = 0 if operation.error is None else error_code(operation.error)


def receive_blocking(StatusFields status, start, *args):
    cdef Operation operation = <Operation?>start(*args)
    wait_or_retract(operation)
    fill_status(status, operation)
    return operation.result()


cdef Operation NOTHING = Operation()


cdef int error_code(error) except -1:
    return int(error) if isinstance(error, errors.MPIError) else errors.ERR_OTHER


@cython.final
@cython.freelist(64)
cdef class Ticket:
    cdef readonly Operation operation
    cdef public bint active  # MPI's state: started, and not yet waited for
    cdef public bint generalized  # the operation has `describe` and `release` methods
    cdef public object starter  # of a persistent request
    cdef public bint retracted, abandoned, showing_cancel  # the ways to be a cancelled future
    cdef public object cancel_message, waiters
    cdef object kept_status

    cpdef begin(self, Operation operation):
        self.operation, self.active, self.kept_status = operation, True, None
        self.retracted = self.abandoned = self.showing_cancel = False
        if not operation.done:
            depart()

    @property
    def alive(self):
        return self.active or self.starter is not None

    @property
    def pending(self):
        return self.active and not self.operation.done

    cpdef describe(self, StatusFields status):
        fill_status(status, self.operation if self.active else None)
        if self.generalized and self.active:
            self.operation.describe(status)

    cpdef bint collect(self, StatusFields status) except -1:
        if not self.active:
            fill_status(status, None)
            return False
        cdef Operation operation = self.operation
        operation.consume()
        self.abandoned = self.showing_cancel = False
        try:
            self.describe(status)
        finally:
            self.active = False
            if self.generalized:
                operation.release()
        if operation.error is not None:
            raise operation.error
        return True

    def wait(self, StatusFields status):
        if self.active:
            if self.generalized:
                self.operation.check_waitable()
            wait(self.operation)
        return self.collect(status)

    cpdef status(self):
        if self.kept_status is None:
            status = StatusFields.__new__(status_class)
            fill_status(status, self.operation)
            self.kept_status = status
        return self.kept_status

    cpdef result(self):
        cdef Operation operation = self.operation
        if operation is None:
            return None
        if self.active:
            self.collect(self.status() if self.generalized else None)
        value = operation.result()
        return self.status() if operation.gives_status else value

    def failure(self):
        if self.operation is None:
            return None
        if self.generalized and self.active:
            try:
                self.result()
            except Exception as error:
                self.operation.error = error
        self.operation.decode_value()
        if self.operation.error is not None:
            self.operation.consume()
        return self.operation.error


@cython.binding(True)
def awaiting(request):
    cdef Ticket ticket = <Ticket?>request._state
    cdef Operation operation = ticket.operation
    cdef bint done = operation is None or operation.done
    cdef StatusFields status = None
    ticket.abandoned = ticket.showing_cancel = False
    if not done:
        if operation.gives_status:  # made while the message is on its way, they add no latency
            status = StatusFields.__new__(status_class)
            giving_status = giving(status)
        try:
            done = poll_briefly(operation)
        finally:
            depart()
    if not done or ticket.retracted:
        return suspending(request)
    cdef int64_t held = nanoseconds() - last_yield
    if operation is DONE and held > CHEAP_YIELD_INTERVAL:
        return pausing(ticket)
    if held > YIELD_INTERVAL:
        return suspending(request)  # as a future, so that a cancellation meanwhile retracts it
    if status is not None and ticket.kept_status is None and ticket.operation is operation:
        fill_status(status, operation)
        ticket.kept_status = status
    value = ticket.result()
    if status is not None and value is status:
        return giving_status
    return EXHAUSTED if value is None else giving(value)


def pausing(Ticket ticket):
    global last_yield
    yield
    last_yield = nanoseconds()
    return ticket.result()


def giving(value):
    yield from EXHAUSTED
    return value


def suspending(request):
    global last_yield
    yield request
    last_yield = nanoseconds()
    return request.result()


cdef object EXHAUSTED = iter(())


def request_of(Operation operation not None):
    cdef Ticket ticket = Ticket.__new__(Ticket)
    request = PyType_GenericAlloc(<PyTypeObject*>request_class, 0)
    set_slot(state_slot, request, ticket)
    set_slot(origin_slot, request, None)
    ticket.begin(operation)
    return request


def tickets_of(requests):
    cdef list tickets = []
    for request in requests:
        if not isinstance(request, request_class):
            raise TypeError(f"expected MPI.Request, got {type(request).__name__}")
        tickets.append(request._state)
    return tickets


def collect_complete(list tickets, list statuses):
    cdef Ticket ticket
    cdef StatusFields status = None
    cdef Py_ssize_t index
    failure = None
    for index, ticket in enumerate(tickets):
        if statuses is not None:
            status = statuses[index]
        try:
            if not ticket.active or ticket.operation.done:
                ticket.collect(status)
            elif status is not None:
                fill_status(status, None)
                status._error = errors.ERR_PENDING
        except Exception as error:
            if failure is None:
                failure = error
    return failure


def poll_all(list tickets):
    cdef Ticket ticket
    try:
        for ticket in tickets:
            if ticket.active and not ticket.operation.done:
                if not poll_while_busy(ticket.operation):
                    return False
            if ticket.active and ticket.operation.error is not None:
                return False
        return True
    finally:
        depart()
