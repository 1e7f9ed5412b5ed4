"""`await request`, which suspends only if a brief poll fails or the loop is owed a turn."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t

from mpiaio.engine.doorbell cimport depart
from mpiaio.engine.operation cimport DONE, Operation
from mpiaio.engine.progress cimport poll_briefly
from mpiaio.requests.callers cimport asyncio_caller
from mpiaio.requests.ticket cimport StatusFields, Ticket, blank_status, fill_status, ticket_of
from mpiaio.transport.system cimport nanoseconds


cdef extern from "Python.h":
    """
    static _Thread_local int64_t mpiaio_last_yield;
    #define mpiaio_set_send(type, function) ((type)->tp_as_async->am_send = (function))
    """
    int64_t last_yield "mpiaio_last_yield"
    ctypedef enum PySendResult:
        PYGEN_RETURN
    ctypedef PySendResult (*sendfunc)(PyObject*, PyObject*, PyObject**) noexcept
    void set_send "mpiaio_set_send" (PyTypeObject*, sendfunc)


cdef enum:
    YIELD_INTERVAL = 900_000  # ns for which a task may keep its loop through awaits that are done
    CHEAP_YIELD_INTERVAL = 850_000  # earlier at a buffered send, which has nothing to retract


cdef class Awaitable:
    """A base of `Request`. The interpreter calls a compiled base's `__await__` with no look-up."""

    # A task clears this flag after each yield, which would race between threads.
    @property
    def _asyncio_future_blocking(self):
        return True

    @_asyncio_future_blocking.setter
    def _asyncio_future_blocking(self, value):
        pass

    def __await__(self):
        cdef Ticket ticket = ticket_of(self)
        cdef Operation operation = ticket.operation
        cdef bint done = operation is None or operation.done
        cdef int64_t held = nanoseconds() - last_yield  # the poll is too brief to count
        cdef Outcome outcome = Outcome.__new__(Outcome)
        cdef StatusFields status = None
        ticket.abandoned = ticket.showing_cancel = False
        if operation is not DONE and (caller := asyncio_caller()) is not None:
            if (relayed := self._awaited_by_asyncio(caller)) is not None:
                return relayed
        if not done:
            if operation.gives_status:  # made while the message is on its way, it adds no latency
                status = blank_status()
            try:
                done = poll_briefly(operation)
            finally:
                depart()
        if not done or ticket.retracted:
            return suspending(self)
        if operation is DONE and held > CHEAP_YIELD_INTERVAL:
            return pausing(ticket)
        if held > YIELD_INTERVAL:
            return suspending(self)  # as a future, so that a cancellation meanwhile retracts it
        if status is not None and ticket.kept_status is None and ticket.operation is operation:
            fill_status(status, operation)
            ticket.kept_status = status
        outcome.value = ticket.result()
        return outcome


def pausing(Ticket ticket):
    global last_yield
    yield
    last_yield = nanoseconds()
    return ticket.result()


def suspending(request):
    global last_yield
    yield request
    last_yield = nanoseconds()
    return request.result()


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Outcome:
    """What a generator that returns at once would be, at a fraction of its cost."""

    cdef object value

    def __iter__(self):
        return self

    def __await__(self):  # gives the type the table that `am_send` is in
        return self

    def __next__(self):
        if self.value is None:
            raise StopIteration  # which makes no exception object
        raise StopIteration(self.value)

    def send(self, _):
        raise StopIteration(self.value)

    def throw(self, *exception):
        return (_ for _ in ()).throw(*exception)

    def close(self):
        pass


cdef PySendResult give_value(PyObject* outcome, PyObject* _, PyObject** result) noexcept:
    Py_INCREF((<Outcome>outcome).value)
    result[0] = <PyObject*>(<Outcome>outcome).value
    return PYGEN_RETURN


set_send(<PyTypeObject*>Outcome, give_value)
