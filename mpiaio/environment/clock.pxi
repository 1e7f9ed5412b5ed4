"""MPI's clock, which is that of `time.monotonic`. It is compiled because timing loops read it."""


cdef inline double timespec_seconds(timespec time) noexcept:
    return (time.tv_sec * 1_000_000_000LL + time.tv_nsec) / 1e9  # rounds as `time.monotonic` does


@cython.binding(True)
def Wtime():
    """Return the seconds on a clock that never goes back, and that a host's ranks share."""
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return timespec_seconds(now)


@cython.binding(True)
def Wtick():
    """Return the resolution of `Wtime` in seconds."""
    cdef timespec resolution
    clock_getres(CLOCK_MONOTONIC, &resolution)
    return timespec_seconds(resolution)
