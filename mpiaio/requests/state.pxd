cimport cython

from mpiaio.engine.operation cimport Operation
from mpiaio.requests.loop_driver cimport LoopWaiter
from mpiaio.requests.status cimport BaseStatus


# Any thread may complete, cancel or await a request. So a field that holds an object is read and
# written in a critical section on the state, and so is a flag that two threads could both claim.
@cython.final
cdef class RequestState:
    cdef readonly Operation operation  # the latest, if it ever had one

    # MPI's state.
    cdef readonly bint active  # started, and not yet waited for
    cdef public bint generalized  # the operation has `describe` and `release` methods
    cdef public object starter  # of a persistent request

    # The future's state. There are three ways to be cancelled.
    cdef public bint withdrawn  # for good: the operation was undone, and has consumed nothing
    cdef bint wait_cancelled  # until somebody awaits it again: the operation runs on
    cdef bint delivering_cancel  # for the done-callback that is running
    cdef readonly object cancel_message
    cdef list done_callbacks  # None if it never had one
    cdef dict named_loops  # by thread: see `loop_for` in future.pyx
    cdef object relay  # which holds the result that the program has yet to be given: see relays.pyx
    cdef BaseStatus kept_status  # what every await gives
    cdef bint is_status_filled

    cpdef begin(self, Operation operation)
    cdef Operation current(self)
    cdef Operation current_if_active(self)
    cdef bint is_alive(self) noexcept
    cdef bint is_pending(self) noexcept
    cdef describe(self, BaseStatus status)
    cdef Operation collect(self, BaseStatus status)
    cdef collect_object(self, BaseStatus status)
    cdef int wait(self) except -1
    cdef free(self)

    cdef bint is_cancelled(self) noexcept
    cdef cancelled_error(self)
    cdef bint is_unread(self) noexcept
    cdef void begin_wait(self) noexcept
    cdef prepare_status(self)
    cdef BaseStatus status(self)
    cdef result(self)
    cdef failure(self)
    cdef bint cancel(self, message) except -1
    cdef list pending_callbacks(self)
    cpdef schedule_callbacks(self)

    cdef consume(self)
    cdef set_relay(self, relay)
    cdef hold_for(self, relay)
    cdef held_result(self)
    cdef mark_unread(self)


@cython.final
cdef class DoneCallback(LoopWaiter):
    cdef object request, callback, context
    cdef RequestState state
    cdef Operation operation  # the state's may change, when a persistent request starts again
    cdef bint is_for_cancel

    cdef call(self)
    cdef bint remove(self) except -1
    cdef unlist(self)


cdef DoneCallback add_done_callback_on(loop, request, RequestState state, callback, context)
cdef RequestState state_of_future(future)
