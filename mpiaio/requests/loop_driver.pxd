cimport cython
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from mpiaio.engine.operation cimport Operation


cdef class LoopDriver


cdef class LoopWaiter(Operation):
    cdef LoopDriver driver  # None if the operation was done from the start
    cdef bint waiting  # neither queued for delivery nor removed; guarded by the driver

    cdef int deliver(self) except -1


@cython.final
cdef class LoopDriver:
    cdef readonly object loop
    cdef readonly unsigned long thread  # that last added a waiter
    cdef object loop_queue  # the loop's own queue of callbacks that are ready to run
    cdef int wake_fd

    # Any thread changes these, in a critical section on the driver.
    cdef object completed  # a deque of the waiters to deliver
    cdef Py_ssize_t waiters  # added, and neither delivered nor removed yet
    cdef bint awake  # `wake_fd` is readable
    cdef bint has_news  # a waiter was added or removed since this turn began

    # Only the loop's thread uses these.
    cdef set deferred  # (function, argument) pairs, each called once at the start of the next turn
    cdef int64_t poll_until
    cdef bint listening, watches_engine

    cdef int add(self, LoopWaiter waiter) except -1
    cdef bint remove(self, LoopWaiter waiter) except -1
    cdef int enqueue(self, LoopWaiter waiter) except -1
    cdef void wake(self) noexcept
    cdef bint has_other_work(self) except -1
    cdef int deliver_first(self, Py_ssize_t count) except -1
    cdef int sleep(self) except -1
    cdef int stop_listening(self) except -1


cdef LoopDriver driver_of(loop)
cdef bint loop_has_other_work(loop) except -1


cdef inline int64_t loop_clock() noexcept:
    """In nanoseconds."""
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * <int64_t>1_000_000_000 + now.tv_nsec
