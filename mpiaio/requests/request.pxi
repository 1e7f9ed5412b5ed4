"""`Request`: an operation in flight, to wait for, to test, or to await."""

T_co = TypeVar("T_co", covariant=True)

cdef RequestState NULL_REQUEST_STATE = RequestState()
cdef object request_handles = HandleTable(
    errors.ERR_REQUEST, is_spent=lambda state: state is not NULL_REQUEST_STATE and state.spent
)
request_handles.predefine(NULL_REQUEST_STATE, "REQUEST_NULL")
cdef int NULL_REQUEST_HANDLE = request_handles.pin(NULL_REQUEST_STATE)


@cython.binding(True)  # which gives the methods their signatures
cdef class BaseRequest(HandleBase):
    """The fields and methods of `Request`."""

    cdef RequestState state  # it never changes once the request is handed out; see `used`
    cdef void* padding  # extensions refuse a class that is smaller than mpi4py's
    cdef bint is_untracked
    cdef object __weakref__

    def __cinit__(self, request=None):
        self._handle = NULL_REQUEST_HANDLE  # a request gets its own only when somebody asks for it
        if request is None:
            self.state = NULL_REQUEST_STATE
        else:
            self.state = state_of_request(request)

    @classmethod
    def _wrap(cls, RequestState state not None):
        cdef BaseRequest request = cls.__new__(cls)
        request.state = state
        return request

    @property
    def _state(self):
        return used(self)

    @property
    def _origin(self):
        with cython.critical_section(self.state):
            return self.state.origin

    @_origin.setter
    def _origin(self, origin):
        if used(self) is not NULL_REQUEST_STATE:
            with cython.critical_section(self.state):
                self.state.origin = origin

    def _another_handle(self):
        return new_request(used(self))

    def _identity(self):
        return used(self) if used(self).is_alive() else NULL_REQUEST_STATE

    @classmethod
    def _from_identity(cls, identity):
        return cls._wrap(identity)

    @classmethod
    def _from_integer(cls, handle):
        return request_of_handle(cls, operator.index(handle), True)

    def _live(self):
        if not used(self).is_alive():
            detail = "the request is null, or was completed or freed"
            raise errors.MPIError(errors.ERR_REQUEST, detail)
        return used(self)

    def __bool__(self):
        return self.state.is_alive()

    def __eq__(self, other):
        if not isinstance(other, BaseRequest):
            return NotImplemented
        cdef RequestState theirs = (<BaseRequest>other).state
        return self.state is theirs or not (self.state.is_alive() or theirs.is_alive())

    def __hash__(self):
        if self.state is NULL_REQUEST_STATE:
            raise TypeError("a null request is unhashable")
        return hash(self.state)

    def __repr__(self):
        if self.state is NULL_REQUEST_STATE:
            return "MPI.REQUEST_NULL"
        return f"<MPI.{type(self).__name__} {call_text(self.state)}{stage_text(self.state)}>"

    def __reduce__(self):
        if self.state.is_alive():
            raise ValueError(f"cannot pickle a {type(self).__name__}: it belongs to this process")
        return "REQUEST_NULL" if self is REQUEST_NULL else (type(self), ())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.free()

    def Wait(self, BaseStatus status=None):
        """Wait until the operation is complete, and raise its error if it failed."""
        name_waiting_call("Wait")
        used(self).wait()
        used(self).collect(status)
        return True

    def wait(self, BaseStatus status=None):
        """Like `Wait`, and return the operation's object: None for a request that is not active."""
        name_waiting_call("wait")
        used(self).wait()
        return used(self).collect_object(status)

    def Test(self, BaseStatus status=None):
        """Return whether the operation is complete, and if so end the request as `Wait` does."""
        if not test_state(used(self)):
            return False
        used(self).collect(status)
        return True

    def test(self, BaseStatus status=None):
        """Like `Test`, and return the operation's object too."""
        if not test_state(used(self)):
            return False, None
        return True, used(self).collect_object(status)

    def Get_status(self, BaseStatus status=None):
        """Return whether the operation is complete, and leave the request as it is."""
        return peek_state(used(self), status)

    def get_status(self, BaseStatus status=None):
        """The same as `Get_status`."""
        return peek_state(used(self), status)

    def Cancel(self):
        """Ask to cancel a receive or a send that has not matched. The request must still be ended.

        The status tells whether it worked. A send that was already buffered is not cancelled.

        Raises:
            Exception: `ERR_REQUEST` if the request is null.
        """
        cdef Operation operation = (<RequestState>self._live()).current_if_active()
        if operation is not None:
            operation.cancel()
            used(self).schedule_callbacks()

    def Free(self):
        """Give up the request. An operation in flight still completes.

        Raises:
            Exception: `ERR_REQUEST` if the request is null.
        """
        if used(self).is_alive() or not self._finalized:  # destructors run after that
            (<RequestState>self._live()).free()

    def free(self):
        """Like `Free`, but a null request is no error."""
        if used(self).is_alive():
            used(self).free()

    @classmethod
    def Waitall(cls, requests, statuses=None):
        """Wait for all of the requests, or until one fails.

        Raises:
            Exception: The first error, or `ERR_IN_STATUS` if `statuses` is given. Requests that
                are not complete then stay active.
        """
        name_waiting_call("Waitall")
        states = states_of(requests)
        wait_for_all(states)
        collect_all(states, statuses)
        return True

    @classmethod
    def waitall(cls, requests, statuses=None):
        """Like `Waitall`, and return the objects."""
        name_waiting_call("waitall")
        states = states_of(requests)
        wait_for_all(states)
        return collect_objects(states, statuses)

    @classmethod
    def Testall(cls, requests, statuses=None):
        """Return whether all of the requests are complete, and if so end them."""
        states = states_of(requests)
        if not all_complete(states, True):
            return False
        collect_all(states, statuses)
        return True

    @classmethod
    def testall(cls, requests, statuses=None):
        """Like `Testall`, and return the objects too."""
        states = states_of(requests)
        if not all_complete(states, True):
            return False, None
        return True, collect_objects(states, statuses)

    @classmethod
    def Get_status_all(cls, requests, statuses=None):
        """Return whether all of the requests are complete, and leave them as they are."""
        return peek_all(states_of(requests), statuses)

    @classmethod
    def get_status_all(cls, requests, statuses=None):
        """The same as `Get_status_all`."""
        return peek_all(states_of(requests), statuses)

    @classmethod
    def Waitany(cls, requests, BaseStatus status=None):
        """Wait for one of the requests, and return its index: `UNDEFINED` if none is active."""
        name_waiting_call("Waitany")
        return end_any(states_of(requests), True, COLLECT, status)[0]

    @classmethod
    def waitany(cls, requests, BaseStatus status=None):
        """Like `Waitany`, and return the object too."""
        name_waiting_call("waitany")
        return end_any(states_of(requests), True, COLLECT_OBJECTS, status)[::2]

    @classmethod
    def Testany(cls, requests, BaseStatus status=None):
        """End one complete request, if there is one.

        Returns:
            Its index or `UNDEFINED`, and whether `Waitany` would have returned at once.
        """
        return end_any(states_of(requests), False, COLLECT, status)[:2]

    @classmethod
    def testany(cls, requests, BaseStatus status=None):
        """Like `Testany`, and return the object too."""
        return end_any(states_of(requests), False, COLLECT_OBJECTS, status)

    @classmethod
    def Get_status_any(cls, requests, BaseStatus status=None):
        """Like `Testany`, but leave the request as it is."""
        return end_any(states_of(requests), False, DESCRIBE_ONLY, status)[:2]

    @classmethod
    def get_status_any(cls, requests, BaseStatus status=None):
        """The same as `Get_status_any`."""
        return end_any(states_of(requests), False, DESCRIBE_ONLY, status)[:2]

    @classmethod
    def Waitsome(cls, requests, statuses=None):
        """Wait for at least one request, and end all that are complete.

        Returns:
            Their indices, or None if no request is active.
        """
        name_waiting_call("Waitsome")
        return end_some(states_of(requests), True, COLLECT, statuses)[0]

    @classmethod
    def waitsome(cls, requests, statuses=None):
        """Like `Waitsome`, and return the objects too."""
        name_waiting_call("waitsome")
        return end_some(states_of(requests), True, COLLECT_OBJECTS, statuses)

    @classmethod
    def Testsome(cls, requests, statuses=None):
        """Like `Waitsome`, without waiting: the list may be empty."""
        return end_some(states_of(requests), False, COLLECT, statuses)[0]

    @classmethod
    def testsome(cls, requests, statuses=None):
        """Like `Testsome`, and return the objects too."""
        return end_some(states_of(requests), False, COLLECT_OBJECTS, statuses)

    @classmethod
    def Get_status_some(cls, requests, statuses=None):
        """Like `Testsome`, but leave the requests as they are."""
        return end_some(states_of(requests), False, DESCRIBE_ONLY, statuses)[0]

    @classmethod
    def get_status_some(cls, requests, statuses=None):
        """The same as `Get_status_some`."""
        return end_some(states_of(requests), False, DESCRIBE_ONLY, statuses)[0]

    def __await__(self):
        return await_request(self, used(self))

    @property
    def status(self):
        """The status once it is complete, and None before. It tells who sent an object."""
        cdef Operation operation = used(self).current()
        if operation is None or not operation.done:
            return None
        operation.release_buffer()
        return used(self).status()

    def get_loop(self):
        """Return the caller's event loop."""
        used(self).begin_wait()  # asyncio asks this first of a future that it is given
        return loop_for(used(self))

    def done(self):
        """Return whether the request is complete or cancelled, as a future."""
        return future_done(used(self))

    def cancelled(self):
        """Return whether `cancel` ended the awaiting."""
        return used(self).is_cancelled()

    def result(self):
        """Return what awaiting gives, and end the request as `Wait` does.

        Raises:
            asyncio.InvalidStateError: If it is still pending.
            asyncio.CancelledError: If it was cancelled.
        """
        return future_result(self, used(self))

    def exception(self):
        """Return the error that `result` would raise, or None."""
        return future_exception(self, used(self))

    def cancel(self, msg=None):
        """Cancel as a future: wake those who await, and lose nothing.

        A receive is withdrawn, and a message that nobody has read goes back ahead of later ones.
        A send, a collective or a file access runs on, and can be waited for or awaited again.

        Returns:
            False if it was too late.
        """
        return used(self).cancel(msg)

    def add_done_callback(self, fn, /, *, context=None):
        """Call `fn(request)` in the caller's event loop when the request is done."""
        future_add_callback(self, used(self), fn, context)

    def remove_done_callback(self, fn, /):
        """Remove a callback, and return how many times it had been added."""
        return future_remove_callback(used(self), fn)

    # asyncio marks a future that is being awaited with this flag, and its task clears it after each
    # yield. That would race between threads, so the flag is always set.
    @property
    def _asyncio_future_blocking(self):
        return True

    @_asyncio_future_blocking.setter
    def _asyncio_future_blocking(self, value):
        pass

    @property
    def _cancel_message(self):
        if (caller := asyncio_caller()) is not None:
            note_cancelled_child(caller)
        return used(self).cancel_message

    def _make_cancelled_error(self):
        return used(self).cancelled_error()


# Unlike a compiled class, this can take mixins, and the `__module__` by which pickle finds it.
class Request(BaseRequest, IntegerHandles, Generic[T_co]):
    """An operation in flight, and a future for its result.

    `Wait`, `Test`, equality and truth follow MPI: a request that has been waited for equals
    `REQUEST_NULL`. As a future it keeps its result, and can be awaited again.

    Args:
        request: Another handle of the same request.
    """

    __slots__ = ()
    _integers = request_handles


cdef type request_class = Request


cdef inline BaseRequest new_request(RequestState state):
    cdef BaseRequest request = <BaseRequest>request_class.__new__(request_class)
    request.state = state
    return request


cpdef BaseRequest request_of(Operation operation):
    if operation is None:
        raise TypeError("a request needs an operation")
    cdef BaseRequest request = request_for(operation)
    request.state.call = calling_method()
    return request


cpdef BaseRequest send_request_of(Operation operation, int dest, int tag):
    cdef BaseRequest request = request_of(operation)
    request.state.sends, request.state.dest, request.state.send_tag = True, dest, tag
    return request


def target_request_of(Operation operation, int rank):
    cdef BaseRequest request = request_of(operation)
    request.state.has_target, request.state.dest = True, rank
    return request


def start_send(Context context not None, buf, int64_t dest, int64_t tag, int mode):
    return send_request_of(context.send(buf, dest, tag, mode), dest, tag)


def start_object_send(Context context not None, obj, int64_t dest, int64_t tag, int mode):
    payload = None if dest == PROC_NULL else encode(obj, True)
    return send_request_of(context.send(payload, dest, tag, mode), dest, tag)


def start_receive(Context context not None, buf, int64_t source, int64_t tag):
    return request_of(context.into_buffer(buf, source, tag, RETURNS_TO_PROGRAM))


cdef inline BaseRequest request_for(Operation operation):
    cdef RequestState state = RequestState.__new__(RequestState)
    state.operation, state.active = operation, True
    request = new_request(state)
    if operation is DONE or type(operation) is Receive or type(operation) is Send:
        request.is_untracked = True
        PyObject_GC_UnTrack(<void*>request)
        PyObject_GC_UnTrack(<void*>state)
    if operation is not DONE:
        operation.reserve_buffer()
    return request


cdef inline RequestState used(BaseRequest request):
    """The state of a request that the program is using.

    Until then, the request of a message can be in no cycle: that takes a callback, a result, a
    traceback or an origin. So it is hidden from the garbage collector, which would otherwise take
    most of the time of a program that posts thousands.
    """
    if request.is_untracked:
        with cython.critical_section(request):
            if request.is_untracked:
                request.is_untracked = False
                PyObject_GC_Track(<void*>request)
                PyObject_GC_Track(<void*>request.state)
    return request.state


cdef inline RequestState state_of_request(request):
    if not isinstance(request, BaseRequest):
        raise TypeError(f"expected MPI.Request, got {type(request).__name__}")
    return used(<BaseRequest>request)


cdef list states_of(requests):
    return [state_of_request(request) for request in requests]


def restart_all(requests):
    for state in states_of(requests):
        (<RequestState>state).restart()


cdef inline bint test_state(RequestState state) except -1:
    if state.is_pending():
        poll()
    return not state.is_pending()


cdef bint peek_state(RequestState state, BaseStatus status) except -1:
    if not test_state(state):
        return False
    state.describe(status)
    return True


cdef dict RANK_NAMES = {
    core.ANY_SOURCE: "ANY_SOURCE", PROC_NULL: "PROC_NULL", constants.ROOT: "ROOT"
}
cdef dict TAG_NAMES = {core.ANY_TAG: "ANY_TAG"}


cdef dict shown_arguments(RequestState state):
    """The peers and tags of the call that made a request, by the names of its parameters."""
    if state.arguments is not None:
        return state.arguments
    if state.has_target:
        return {"target_rank" if state.call.startswith("R") else "rank": state.dest}
    cdef Operation operation = state.current()
    if type(operation) is Exchange:
        operation = (<Exchange>operation).receive
    if type(operation) is ScheduleRun and (<ScheduleRun>operation).schedule.root != NO_ROOT:
        return {"root": (<ScheduleRun>operation).schedule.root}
    cdef dict sent = {}, received = {}
    if type(operation) is Receive:
        received["source"] = (<Receive>operation).wanted_source
        received["recvtag" if state.sends else "tag"] = (<Receive>operation).wanted_tag
    elif operation is not None and operation.source == PROC_NULL:
        received["source"] = PROC_NULL
    if state.sends:
        sent = {"dest": state.dest, "sendtag" if received else "tag": state.send_tag}
    return sent | received


cdef str call_text(RequestState state):
    """Such as "Irecv(source=1, tag=ANY_TAG) ". Empty for a request that compiled code began."""
    if state.call is None:
        return ""
    shown = [
        f"{name}={(TAG_NAMES if name.endswith('tag') else RANK_NAMES).get(value, value)}"
        for name, value in shown_arguments(state).items()
    ]
    return f"{state.call}({', '.join(shown)}) "


cdef str stage_text(RequestState state):
    cdef Operation operation = state.current()
    if state.is_cancelled() or (operation is not None and operation.cancelled):
        return "cancelled"
    if operation is None or (state.starter is not None and not state.active):
        return "inactive"
    if not operation.done:
        return "pending"
    if operation.error is not None:
        return f"failed: {operation.error!r}"
    if operation.source >= 0:
        return f"complete: source={operation.source}, tag={operation.tag}"
    return "complete"


REQUEST_NULL = Request()
