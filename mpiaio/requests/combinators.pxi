"""What asyncio's `gather`, `shield` and `wait_for` are doing with a request.

asyncio has no interface for this, so it is read from their frames, closures and private attributes,
as they are in Python 3.11 to 3.14. Whatever is not recognised counts as the program's own code.
"""


cdef enum AsyncioRole:  # of a function of `asyncio.tasks`
    NO_ROLE
    GATHER_CALL
    SHIELD_CALL
    GATHER_CALLBACK  # each of these two reads results, and then completes the future `outer`
    SHIELD_CALLBACK
    WAIT_FOR_CALLBACK  # Python 3.11's `wait_for` sleeps on a future of its own, which this sets
    BOOKKEEPING  # a done-callback that does not read the result


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(object)


cdef dict ASYNCIO_ROLES = {
    "gather": GATHER_CALL,
    "shield": SHIELD_CALL,
    "gather.<locals>._done_callback": GATHER_CALLBACK,
    "shield.<locals>._inner_done_callback": SHIELD_CALLBACK,
    "_release_waiter": WAIT_FOR_CALLBACK,
    "_discard_awaited_by": BOOKKEEPING,
    "shield.<locals>._clear_awaited_by_callback": BOOKKEEPING,
    "shield.<locals>._outer_done_callback": BOOKKEEPING,
}
cdef int CACHE_OPCODE = -1, GET_AWAITABLE_OPCODE = -1  # until they are first needed


cdef AsyncioRole role_of_frame(frame) except *:
    """For a frame that is known to be of `asyncio.tasks`."""
    return ASYNCIO_ROLES.get(frame.f_code.co_qualname, NO_ROLE)


cdef AsyncioRole role_of(callback) except *:
    function = function_of(callback)
    return NO_ROLE if function is None else ASYNCIO_ROLES.get(function.__qualname__, NO_ROLE)


cdef function_of(callback):
    """The function of `asyncio.tasks` that a callback runs, or None if it is another's."""
    if type(callback) is BuiltinFunctionType:  # the commonest: it wakes a task
        return None
    if type(callback) is not FunctionType:
        callback = getattr(callback, "__wrapped__", callback)
        if type(callback) is partial:
            callback = callback.func
    is_asyncios = type(callback) is FunctionType and is_asyncio_tasks(callback.__globals__)
    return callback if is_asyncios else None


cdef outer_of(callback):
    """The future that a callback of `gather` will complete. None if the call of `gather` raised."""
    function = function_of(callback)
    return function.__closure__[function.__code__.co_freevars.index("outer")].cell_contents


cdef bint is_gather(future) except -1:
    return type(future) is asyncio_module().tasks._GatheringFuture


cdef bint is_shield(future) except -1:
    """For a future with a relay, which is otherwise a gather or a task."""
    return not (future is None or is_gather(future) or isinstance(future, asyncio_module().Task))


cdef bint was_cancelled(future) except -1:
    """A gather that is cancelled ends with an exception, and so denies being `cancelled`."""
    return future.cancelled() or (is_gather(future) and future._cancel_requested)


cdef task_woken_by(callback, future):
    """The task that awaits `future`, if this callback is what wakes it; else None."""
    task = getattr(callback, "__self__", None)
    return task if getattr(task, "_fut_waiter", None) is future else None


cdef list tasks_awaiting(future):
    """For a done future, which no longer knows its callbacks. This looks at every task."""
    return [task for task in asyncio_module().all_tasks() if task._fut_waiter is future]


cdef task_reading(callback, future):
    """The task to which a callback takes the result of `future`, or None."""
    if role_of(callback) != WAIT_FOR_CALLBACK:
        return task_woken_by(callback, future)
    waiter = callback.args[0]
    if waiter._callbacks:
        return task_woken_by(waiter._callbacks[0][0], waiter)
    tasks = tasks_awaiting(waiter)  # its time limit or a cancellation came just now
    return tasks[0] if tasks else None


cdef bint has_given_up(callback, future) except -1:
    """Whether the callback's task was cancelled, but too late for that to cancel `future`."""
    task = task_reading(callback, future)
    if task is None:
        return False
    if role_of(callback) != WAIT_FOR_CALLBACK:
        return task._must_cancel
    # Python 3.11's `wait_for` returns a result that is there when it wakes. If there is none, it
    # cancels the future, waits for its end, and may then drop the result.
    coroutine = task.get_coro()
    while hasattr(getattr(coroutine, "cr_await", None), "cr_code"):
        coroutine = coroutine.cr_await
    return getattr(coroutine, "__name__", None) == "_cancel_and_wait"


cdef future_fed_by(callback, future):
    """The future of asyncio's own to which a callback takes the result of `future`, or None."""
    if role_of(callback) == GATHER_CALLBACK:
        return outer_of(callback)
    if (task := task_reading(callback, future)) is None:
        return None
    coroutine = task.get_coro()
    frame = getattr(coroutine, "cr_frame", None)
    if frame is None or not is_asyncio_tasks(frame.f_globals):
        return None
    return None if hasattr(coroutine.cr_await, "cr_frame") else task  # a coroutine is the program's


cdef task_rooted_at(frame):
    """The running task if this frame is its outermost, as in `create_task(wait_for(request))`."""
    task = asyncio_module().current_task() if running_loop() is not None else None
    if task is not None and getattr(task.get_coro(), "cr_frame", None) is frame:
        return task
    return None


cdef bint is_awaited_at_once(frame) except -1:
    """Whether this frame's function was called as in `await function(...)`."""
    global CACHE_OPCODE, GET_AWAITABLE_OPCODE
    if GET_AWAITABLE_OPCODE < 0:
        from opcode import opmap

        CACHE_OPCODE, GET_AWAITABLE_OPCODE = opmap["CACHE"], opmap["GET_AWAITABLE"]
    caller = frame.f_back
    if caller is None:
        return False
    cdef bytes code = caller.f_code.co_code
    cdef Py_ssize_t position = caller.f_lasti + 2  # an instruction takes two bytes
    while code[position] == CACHE_OPCODE:
        position += 2
    return code[position] == GET_AWAITABLE_OPCODE


cdef tuple neighbours_in(gather_frame):
    """The argument that a call of `gather` has reached, with those on either side of it."""
    cdef Py_ssize_t index = len(frame_variable(gather_frame, "children"))
    return frame_variable(gather_frame, "coros_or_futures")[max(index - 1, 0):index + 2]


cdef bint is_kept(child_ref) except -1:
    """Whether anything but its parent refers to a gather's child that is not a request."""
    child = child_ref()
    if child is None:
        return False
    # The parent's list and `child` refer to it, and so does the closure of a pending gather.
    return Py_REFCNT(child) > (2 if child.done() else 3)


cdef cancel_although_done(future):
    """Leave a future as a cancellation would have, had it come before the result."""
    base = asyncio_module().futures._PyFuture
    if isinstance(future, base):
        future._state = "PENDING"
    else:
        base = asyncio_module().futures._CFuture
        base.__init__(future, loop=future.get_loop())  # the only way to clear its state
    base.cancel(future)
