"""Driving the engine from Python: in a blocking call, or from an event loop.

The core does the polling and sleeping (core/progress.c). This adds the GIL and signals: a wait
keeps the GIL only for a first short spin, and looks for signals whenever the core returns.
"""


cdef extern from *:
    """
    static _Thread_local const char* mpiaio_waiting_call = "a wait";
    """
    const char* waiting_call "mpiaio_waiting_call"

cdef enum:
    # In nanoseconds. It is above the switch interval, or a waiting thread never gets to ask.
    LONGEST_GIL_HOLD = 6_000_000
    EVENTS_PER_LOOK_AT_CLOCK = 64

cdef int64_t poll_time = 0, spin_time = 0
cdef uint32_t brief_misses = 0

sleeping = {}
sleeping_calls = {}


def start_engine(double poll_seconds, double spin_seconds):
    global poll_time, spin_time
    poll_time, spin_time = <int64_t>(poll_seconds * 1e9), <int64_t>(spin_seconds * 1e9)
    sleeping.clear()  # a forked child has none of its parent's threads
    core.engine_configure(engine, poll_time, spin_time)
    if error := core.engine_start(engine):
        raise OSError(error, f"cannot start the progress thread: {os.strerror(error)}")


def stop_engine():
    with nogil:
        core.engine_stop(engine)
    dispatch(True)


def progress_thread_id():
    return core.engine_thread_id(engine)


cdef void arm_notification() noexcept:
    core.engine_arm_notification(engine)


cpdef bint poll() except -1:
    cdef bint worked = core.engine_poll(engine)
    worked |= dispatch(True)
    if control_thread_has_steps():  # a loop over Test would keep the GIL from it for milliseconds
        yield_processor()
        return True
    return worked


cdef bint yield_processor() noexcept:
    """For the time between two polls. False if sleeping would be better."""
    cdef bint yielded
    with nogil:
        yielded = core.engine_yield(engine)
    return yielded


def yield_if_crowded():
    if not spin_time:
        yield_processor()


cdef bint poll_briefly(Operation operation) except -1:
    """Drive the engine for a few microseconds, or until the operation is done.

    A peer whose own poll has failed suspends, and so answers too late for this side's poll. Both
    sides would then go on suspending at every message. To get out of that, a poll is six times as
    long after one that succeeded, and after every eighth that failed.
    """
    global brief_misses
    cdef int64_t deadline = 0, duration = spin_time * (1 if brief_misses % 8 else 6)
    while core.engine_spin(engine, <int*>&operation.done, duration):
        dispatch(True)
        if operation.done:
            brief_misses = 0
            return True
        deadline = deadline or core.nanoseconds() + duration
        if (duration := deadline - core.nanoseconds()) <= 0:
            break
    brief_misses += 1
    arm_notification()
    return False


cdef bint poll_without_gil(Operation operation) except -1:
    """True once the operation is done or there are events. False if it is time to sleep."""
    cdef core.Polling polling = core.Polling(0, False)
    cdef bint is_over
    while True:
        with nogil:
            is_over = core.engine_poll_while_busy(engine, <int*>&operation.done, &polling)
        if is_over or polling.gave_up:
            return is_over
        PyErr_CheckSignals()


cdef bint poll_while_busy(Operation operation) except -1:
    """Drive the engine until the operation is done, or nothing has happened for a while."""
    cdef int64_t released = 0
    cdef uint32_t rounds = 0
    dispatch(True)
    while not operation.done:
        if not (
            core.engine_spin(engine, <int*>&operation.done, spin_time)
            or poll_without_gil(operation)
        ):
            return False
        dispatch(True)
        rounds += 1
        if rounds % EVENTS_PER_LOOK_AT_CLOCK == 0:
            released = released or core.nanoseconds()
            if core.nanoseconds() - released > LONGEST_GIL_HOLD:
                with nogil:
                    released = 0
                PyErr_CheckSignals()
    return True


cdef int sleep_once(Operation operation, interrupts) except -1:
    cdef int timed_out = True
    while timed_out and not operation.done:
        PyErr_CheckSignals()
        interrupts.check()
        with cython.critical_section(operation):
            operation.sleepers += 1
        with nogil:
            core.engine_sleep(engine, <int*>&operation.done, &timed_out)
        with cython.critical_section(operation):
            operation.sleepers -= 1
        dispatch(True)
    return 0


cdef void name_waiting_call(const char* name) noexcept:
    """For reports. A compiled method has no frame from which they could read its name."""
    global waiting_call
    waiting_call = name


cdef int sleep_until_done(Operation operation) except -1:
    interrupts = InterruptWatch()
    thread = <unsigned long>PyThread_get_thread_ident()
    sleeping_calls[thread], sleeping[thread] = waiting_call.decode(), operation
    try:
        while True:
            sleep_once(operation, interrupts)
            if poll_while_busy(operation):
                return 0
    finally:
        sleeping.pop(thread, None)
        sleeping_calls.pop(thread, None)
        arm_notification()


cpdef wait(Operation operation):
    try:
        if not (operation.done or poll_while_busy(operation)):
            sleep_until_done(operation)
    except BaseException:
        arm_notification()
        raise


cdef wait_or_withdraw(Operation operation):
    cdef void* outer_call
    if operation.done and operation.decode is None:
        return
    try:
        if not operation.done:
            outer_call = enter_own_call(operation)
            try:
                wait(operation)
            finally:
                leave_own_call(outer_call)
        operation.decode_value()  # an interrupt in here must not lose the message either
    except BaseException:
        if not operation.withdraw():
            operation.reserve_buffer()  # it runs on while the program is away
        raise


def block(Operation operation not None):
    wait_or_withdraw(operation)
    return operation.result()


def descriptors():
    cdef int[core.MOST_DESCRIPTORS] found
    return [found[index] for index in range(core.engine_descriptors(engine, found))]
