# cython: boundscheck=False, wraparound=False
"""Many positional reads or writes with the GIL released once.

A thread that takes the GIL back after each call waits 5 ms for it while the program computes.
"""

from libc.stdint cimport int64_t
from posix.unistd cimport pread, pwrite


def transfer_runs(
    int fd,
    int64_t origin,
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    unsigned char[::1] data,
    bint writing,
):
    cdef int64_t run = 0, done = 0, moved
    with nogil:
        while run < starts.shape[0] and lengths[run] <= data.shape[0] - done:
            if writing:
                moved = pwrite(fd, &data[done], lengths[run], origin + starts[run])
            else:
                moved = pread(fd, &data[done], lengths[run], origin + starts[run])
            if moved != lengths[run]:
                break
            run += 1
            done += moved
    return run, done
