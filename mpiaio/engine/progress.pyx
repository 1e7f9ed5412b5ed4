"""Driving the engine: for a blocking call, for an event loop, and for the background thread."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t, uint32_t
from posix.unistd cimport close

from mpiaio.engine.doorbell cimport answer, depart, doorbell, links, look_at_sockets, publish
from mpiaio.engine.endpoint cimport Endpoint
from mpiaio.engine.fetching cimport answer_loan
from mpiaio.engine.operation cimport enter_engine, leave_engine, settle
from mpiaio.engine.outbox cimport flush_backlog
from mpiaio.transport.link cimport BACKGROUND_ON_ANY, BACKGROUND_ON_URGENT, Link
from mpiaio.transport.system cimport (
    EFD_CLOEXEC, EFD_NONBLOCK, POLLIN, checked, eventfd, eventfd_read, eventfd_t, eventfd_write,
    load, nanoseconds, pollfd, ppoll, relax, sched_yield, store, timespec,
)

from mpiaio.engine.interrupts import InterruptWatch

cdef enum:  # in nanoseconds
    HOLD_GIL = 6_000_000  # above the switch interval, or a waiting thread never gets to ask
    BACKGROUND_TURN = 4_000_000  # near the interpreter's switch interval, for a fair share
    SIGNAL_CHECK = 200_000_000  # for signals that another thread took, or that came just too early
    SLOW_YIELD = 1_000_000
    LONGEST_SHUN = 100_000_000
    YIELD_COST = 2_000  # of this process's own time
    LINGER = 6_000
    FIRST_NAP = 50_000
    LONGEST_NAP = 6_000_000  # each costs the program some 40 microseconds
    ALL_NAPS = 200_000_000

cdef enum:
    MOST_POLLS = 16  # times `poll_time`, where waking is slow
    WAKE_MEMORY = 64  # a slow wake counts for this many times as long as it took

cdef int64_t poll_time = 0  # how long a waiter polls before it sleeps
cdef int64_t spin_time = 0  # the first part of that, in which it keeps the processor and the GIL
cdef int64_t wake_time = 0  # from a bell's ringing to its sleeper's running, at the worst of late
cdef int64_t wake_time_expires = 0  # a waiter whose polls succeed never measures another wake
cdef uint32_t program_passes = 0  # tells the background thread that somebody else is driving
cdef int64_t shun_yields_until = 0, shun_time = 0
cdef uint32_t brief_misses = 0
cdef list idle_sleepers = []
cdef object on_sleep = tuple  # any callable that takes nothing

sleeping = {}


def configure(double poll_seconds, double spin_seconds):
    global poll_time, spin_time
    poll_time, spin_time = <int64_t>(poll_seconds * 1e9), <int64_t>(spin_seconds * 1e9)


def before_sleep(callback):
    global on_sleep
    on_sleep = callback


def poll_seconds():
    return poll_time / 1e9


cdef int64_t brief_time() noexcept:
    return spin_time


cdef inline int64_t recent_wake_time(int64_t now) noexcept:
    return wake_time if now < wake_time_expires else 0


cdef inline bint waking_is_slow(int64_t now) noexcept:
    return recent_wake_time(now) >= SLOW_YIELD // 2


cdef void note_waking(int64_t rung_at, int64_t now) noexcept:
    global wake_time, wake_time_expires
    if spin_time:  # among more ranks than cores, the delay is the others' turn
        wake_time = max(now - rung_at, recent_wake_time(now) * 7 // 8)
        wake_time = min(wake_time, MOST_POLLS * poll_time // 2)
        wake_time_expires = now + WAKE_MEMORY * wake_time


cdef inline int64_t patience(int64_t now) noexcept:
    """How long a blocking call polls.

    On a busy host, a virtual processor takes milliseconds to wake. Two ranks that each gave up
    sooner than the other wakes would sleep at every step.
    """
    return max(poll_time, 2 * recent_wake_time(now))


cdef bint run_pass() except -1:
    """Do a bounded amount of work. False if there was none."""
    cdef bint worked = False
    cdef Py_ssize_t i = len(links)
    cdef Link link
    cdef int collecting = enter_engine()
    doorbell.work_left = False
    try:
        if doorbell.sockets:
            look_at_sockets()
        while i:
            i -= 1
            link = <Link>links[i]
            if link.read():
                worked = True
            elif link.ended:
                (<Endpoint>link.sink).retire(link)
        worked |= flush_backlog()
        if answer_loan():
            worked = True
            flush_backlog()
    finally:
        leave_engine(collecting)
    return settle(True) or worked


cdef bint advance() except -1:
    store(&program_passes, program_passes + 1)
    return run_pass()


cpdef bint poll() except -1:
    cdef bint worked = advance()
    depart()
    return worked


cpdef bint give_way(bint with_gil=False) noexcept:
    """Yield the processor between polls. False if sleeping would be better.

    A yield to a process that computes costs its whole time slice, but a sleeper that is woken
    goes ahead of it. So yields are shunned after a slow one, for longer each time that it recurs,
    unless waking is slow too.
    """
    global shun_yields_until, shun_time
    cdef int64_t before = nanoseconds()
    if before < shun_yields_until and not waking_is_slow(before):
        return False
    if with_gil:
        sched_yield()
    else:
        with nogil:
            sched_yield()
    cdef int64_t after = nanoseconds()
    if after - before > SLOW_YIELD:
        shun_time = min(2 * shun_time + SLOW_YIELD // 4, <int64_t>LONGEST_SHUN)
        shun_yields_until = after + shun_time
    else:
        shun_time -= shun_time // 8
    return True


cdef bint poll_briefly(Operation operation) except -1:
    """Drive the engine for a few microseconds, or until the operation is done.

    A peer that has suspended answers later than that, which makes this side suspend too, for
    ever. So a poll is longer while polls succeed, and now and then when they do not.
    """
    global brief_misses
    cdef int64_t deadline = 0
    while True:
        advance()
        if operation.done:
            brief_misses = 0
            return True
        if not deadline:
            deadline = nanoseconds() + spin_time * (1 if brief_misses % 8 else 6)
        elif nanoseconds() > deadline:
            brief_misses += 1
            return False
        relax()


cdef bint poll_while_busy(Operation operation) except -1:
    """Drive the engine until the operation is done, or nothing has happened for a while."""
    cdef int64_t now, active = nanoseconds(), released = active, spin = spin_time
    cdef bint worked, yielded = False
    while True:
        worked = advance()
        if operation.done:
            return True
        now = nanoseconds()
        if worked:
            active = now
            if yielded and not spin_time:
                spin = LINGER  # all on this core have had their turn, so the rest is from others
        elif now - active >= patience(now):
            return False
        elif now - active < spin:
            relax()
        elif give_way():
            yielded, spin = True, spin_time
            if not waking_is_slow(now):  # or no shunning would end a run of slow yields
                active += max(nanoseconds() - now - YIELD_COST, 0)  # others' time is not polling
        else:
            return False
        if now - released > HOLD_GIL:
            with nogil:
                pass
            PyErr_CheckSignals()
            released = now


cdef int sleep_on(int first, int second, int third, int64_t duration) noexcept nogil:
    """Gives a bit for each descriptor that is readable. A negative duration is for ever."""
    cdef pollfd[3] fds
    cdef timespec timeout = timespec(duration // 1_000_000_000, duration % 1_000_000_000)
    fds[0], fds[1] = pollfd(first, POLLIN, 0), pollfd(second, POLLIN, 0)
    fds[2] = pollfd(third, POLLIN, 0)
    if ppoll(fds, 3, &timeout if duration >= 0 else NULL, NULL) <= 0:
        return 0
    return (fds[0].revents != 0) | (fds[1].revents != 0) << 1 | (fds[2].revents != 0) << 2


cdef class Sleeper:
    """Lets whichever thread completes an operation wake the thread that waits for it."""

    cdef int fd
    cdef readonly bint asleep

    def __cinit__(self):
        self.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
        checked(self.fd)

    def __dealloc__(self):
        close(self.fd)

    def __call__(self, operation):
        if self.asleep:
            eventfd_write(self.fd, 1)

    cdef int sleep(self, Operation operation, interrupts) except -1:
        cdef eventfd_t count
        cdef int woken = 0
        cdef int64_t rung_at, began = nanoseconds(), woke_at = 0
        doorbell.listeners += 1
        doorbell.blocked += 1
        try:
            publish()
            if advance():
                return 0
            while not woken:
                PyErr_CheckSignals()
                interrupts.check()
                if operation.done:
                    break
                self.asleep = True
                with nogil:
                    woken = sleep_on(
                        self.fd, doorbell.bells.foreground, doorbell.bells.sockets, SIGNAL_CHECK
                    )
                    woke_at = nanoseconds()
                self.asleep = False
            if woken & 1:
                eventfd_read(self.fd, &count)
        finally:
            doorbell.listeners -= 1
            doorbell.blocked -= 1
            rung_at = answer(False)
        if began < rung_at < woke_at:
            note_waking(rung_at, woke_at)
        return 0


cdef int sleep_until_done(Operation operation) except -1:
    interrupts = InterruptWatch()
    on_sleep()
    cdef Sleeper sleeper = idle_sleepers.pop() if idle_sleepers else Sleeper()
    thread = <unsigned long>PyThread_get_thread_ident()
    try:
        operation.notify(sleeper)
        sleeping[thread] = operation
        while True:
            sleeper.sleep(operation, interrupts)
            if operation.done or poll_while_busy(operation):
                return 0
    finally:
        sleeping.pop(thread, None)
        operation.forget(sleeper)
        idle_sleepers.append(sleeper)


cpdef wait(Operation operation):
    try:
        if not (operation.done or poll_while_busy(operation)):
            sleep_until_done(operation)
    finally:
        depart()


cpdef wait_or_retract(Operation operation):
    try:
        wait(operation)
        operation.decode_value()  # an interrupt in here must not lose the message either
    except BaseException:
        operation.retract()
        raise


def block(Operation operation not None):
    wait_or_retract(operation)
    return operation.result()


def listen(bint start):
    if start:
        on_sleep()
    doorbell.listeners += 1 if start else -1
    publish()


def answer_bell():
    answer(False)


cdef bint work_in_background() except -1:
    """Drive the engine while it has work and nobody else does. True if work may remain."""
    cdef uint32_t passes = program_passes
    cdef int64_t now, begun = nanoseconds(), active = begun
    if not run_pass():
        return False
    while passes == program_passes:
        now = nanoseconds()
        if now - begun > BACKGROUND_TURN:
            return True
        if run_pass():
            active = nanoseconds()
        elif now - active >= poll_time // 2:
            break
        else:
            give_way(True)  # to get the GIL back from a busy thread would take 5 ms
    return False


def rest(int control, double seconds):
    answer(True)
    if work_in_background():
        return sleep_on(control, -1, -1, 0) != 0
    cdef uint32_t alert = BACKGROUND_ON_URGENT | (BACKGROUND_ON_ANY if doorbell.unattended else 0)
    store(&doorbell.background, alert)
    publish()
    if run_pass():
        store(&doorbell.background, 0)
        return sleep_on(control, -1, -1, 0) != 0
    cdef uint32_t passes = program_passes
    cdef int64_t duration = <int64_t>(seconds * 1e9), nap = FIRST_NAP
    cdef int64_t deadline = nanoseconds() + duration
    cdef int woken
    with nogil:
        woken = sleep_on(control, doorbell.bells.background, doorbell.bells.sockets, duration)
        store(&doorbell.background, 0)
        if duration < 0 or deadline > nanoseconds() + ALL_NAPS:
            deadline = nanoseconds() + ALL_NAPS
        # While the program drives the engine itself, stay away from the GIL. Peers see that this
        # thread is awake, and do not ring again.
        while not woken & 1 and load(&program_passes) != passes and nanoseconds() < deadline:
            passes = load(&program_passes)
            woken = sleep_on(control, -1, -1, nap)
            nap = min(2 * nap, <int64_t>LONGEST_NAP)
    return woken & 1 != 0


def reset():
    """In a forked child: the sleepers' descriptors are shared with the parent."""
    idle_sleepers.clear()
    sleeping.clear()
