cdef enum AsyncioRole:  # of a function of `asyncio.tasks`
    NO_ROLE
    GATHER_CALL
    SHIELD_CALL
    GATHER_CALLBACK  # each of these two reads results, and then completes the future `outer`
    SHIELD_CALLBACK
    WAIT_FOR_CALLBACK  # Python 3.11's `wait_for` sleeps on a future of its own, which this sets
    BOOKKEEPING  # a done-callback that does not read the result


cdef AsyncioRole role_of_frame(frame) except *
cdef AsyncioRole role_of(callback) except *
cdef function_of(callback)
cdef outer_of(callback)
cdef bint is_gather(future) except -1
cdef bint is_shield(future) except -1
cdef bint was_cancelled(future) except -1
cdef task_woken_by(callback, future)
cdef list tasks_awaiting(future)
cdef bint has_given_up(callback, future) except -1
cdef future_fed_by(callback, future)
cdef task_rooted_at(frame)
cdef bint is_awaited_at_once(frame) except -1
cdef tuple neighbours_in(gather_frame)
cdef bint is_kept(child_ref) except -1
cdef cancel_although_done(future)
