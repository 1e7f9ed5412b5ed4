"""The state of a request, and the hot paths of making it and waiting for it."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, int64_t

from mpiaio.engine.doorbell cimport depart
from mpiaio.engine.operation cimport DONE, Operation
from mpiaio.engine.progress cimport poll_while_busy, wait, wait_or_retract
from mpiaio.requests.callers cimport asyncio_caller

from mpiaio import constants, errors
from mpiaio.engine import faults


cdef extern from "structmember.h":
    """
    #define mpiaio_offset_of(slot) (((PyMemberDescrObject*)(slot))->d_member->offset)
    """
    Py_ssize_t offset_of "mpiaio_offset_of" (object slot)

cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject*, Py_ssize_t)


cdef int ANY_SOURCE = constants.ANY_SOURCE
cdef int ANY_TAG = constants.ANY_TAG

cdef type request_class = None
cdef type status_class = None
cdef Py_ssize_t state_offset, origin_offset


def use_classes(type request, type status):
    global request_class, status_class, state_offset, origin_offset
    request_class, status_class = request, status
    state_offset, origin_offset = offset_of(request._state), offset_of(request._origin)


cdef inline PyObject** slot_of(request, Py_ssize_t offset) noexcept:
    return <PyObject**>(<char*><PyObject*>request + offset)


cdef inline void fill_empty_slot(request, Py_ssize_t offset, value) noexcept:
    Py_INCREF(value)
    slot_of(request, offset)[0] = <PyObject*>value


cdef Ticket ticket_of(request):
    if not PyObject_TypeCheck(request, <PyTypeObject*>request_class):
        raise TypeError(f"expected MPI.Request, got {type(request).__name__}")
    cdef PyObject* state = slot_of(request, state_offset)[0]
    return <Ticket?>(request._state if state == NULL else <object>state)


cdef class StatusFields:
    def __cinit__(self):
        self._source, self._tag = ANY_SOURCE, ANY_TAG

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, &self._count, sizeof(int64_t) + 4 * sizeof(int32_t), 0, flags)


cdef StatusFields blank_status():
    """For `fill_status` to fill."""
    return <StatusFields>PyType_GenericAlloc(<PyTypeObject*>status_class, 0)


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
    cpdef begin(self, Operation operation):
        self.operation, self.active, self.kept_status = operation, True, None
        self.retracted = self.abandoned = self.showing_cancel = False
        self.relay = None
        operation.reserve_buffer()
        if not operation.done:
            depart()

    @property
    def alive(self):
        return self.active or self.starter is not None

    @property
    def pending(self):
        return self.active and not self.operation.done

    @property
    def cancelled(self):
        return self.retracted or self.abandoned or self.showing_cancel

    @property
    def has_outcome(self):
        if self.retracted or self.abandoned or self.showing_cancel:
            return False
        return self.operation is None or self.operation.done

    cdef bint is_unread(self) noexcept:
        """Whether it has or will have a result of its own, which nobody has read."""
        return (
            self.active
            and self.operation is not DONE
            and not (self.operation.consumed or self.generalized)
        )

    def asyncio_reader(self):
        return asyncio_caller() if self.is_unread() or self.relay is not None else None

    cpdef describe(self, StatusFields status):
        if self.active:
            self.operation.release_buffer()
        fill_status(status, self.operation if self.active else None)
        if self.generalized and self.active:
            self.operation.describe(status)

    cpdef bint collect(self, StatusFields status) except -1:
        if not self.active:
            fill_status(status, None)
            return False
        cdef Operation operation = self.operation
        operation.consume()
        self.relay = None
        self.abandoned = self.showing_cancel = False
        try:
            if status is not None or self.generalized:
                self.describe(status)
        finally:
            self.active = False
            if self.generalized:
                operation.release()
        if operation.error is not None:
            raise faults.delivered(operation.error)
        return True

    def wait(self, StatusFields status):
        if self.active:
            if self.generalized:
                self.operation.check_waitable()
            wait(self.operation)
        return self.collect(status)

    cpdef status(self):
        if self.kept_status is None:
            status = blank_status()
            fill_status(status, self.operation)
            self.kept_status = status
        return self.kept_status

    cpdef result(self):
        cdef Operation operation = self.operation
        if operation is None:
            return None
        if self.active:
            self.collect(self.status() if self.generalized else None)
        else:
            self.relay = None
        value = operation.result()
        return self.status() if operation.gives_status else value

    cpdef failure(self):
        if self.operation is None:
            return None
        if self.generalized and self.active:
            try:
                self.result()
            except Exception as error:
                self.operation.error = error
        self.operation.decode_value()
        return self.operation.error

    cpdef consume(self):
        self.relay = None
        self.operation.consume()
        if self.operation.error is not None:
            faults.delivered(self.operation.error)

    cdef hold_for(self, relay):
        """Count as read, and so refuse `cancel`, but keep what `mark_unread` needs."""
        # Only the flag: `Operation.consume` would let go of the message.
        self.relay, self.operation.consumed = relay, True

    def held_result(self):
        cdef Operation operation = self.operation
        self.active = False
        operation.decode_value()
        if operation.error is not None:
            raise operation.error
        if operation.gives_status:
            return self.status()
        return None if operation.cancelled else operation.value

    cdef mark_unread(self):
        """Undo `hold_for` and `held_result`."""
        self.relay = self.kept_status = None
        self.active, self.operation.consumed = True, False


cdef inline new_request(Ticket ticket, origin):
    request = PyType_GenericAlloc(<PyTypeObject*>request_class, 0)
    fill_empty_slot(request, state_offset, ticket)
    fill_empty_slot(request, origin_offset, origin)
    return request


def request_of(Operation operation not None):
    cdef Ticket ticket = Ticket.__new__(Ticket)
    request = new_request(ticket, None)
    ticket.begin(operation)
    return request


cdef another_handle(request):
    return new_request(ticket_of(request), request._origin)


def tickets_of(requests):
    return [ticket_of(request) for request in requests]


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
