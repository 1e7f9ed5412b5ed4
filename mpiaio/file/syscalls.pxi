"""The system calls that Python's `os` lacks, or makes only one at a time."""


cdef extern from "<fcntl.h>" nogil:
    int c_fallocate "fallocate"(int fd, int mode, int64_t offset, int64_t length)

cdef extern from "<sys/stat.h>" nogil:
    enum: UTIME_NOW, UTIME_OMIT
    int futimens(int fd, const timespec* times)

cdef extern from "<sys/vfs.h>" nogil:
    struct FileSystem "statfs":
        long f_type
    int fstatfs(int fd, FileSystem* found)

cdef enum:
    NFS_SUPER_MAGIC = 0x6969


def is_on_nfs(int fd):
    cdef FileSystem found
    cdef int failure
    with nogil:
        failure = errno if fstatfs(fd, &found) else 0
    if failure:
        raise OSError(failure, os.strerror(failure))
    return found.f_type == NFS_SUPER_MAGIC


def touch_access_time(int fd):
    cdef timespec times[2]
    times[0].tv_sec = times[1].tv_sec = 0
    times[0].tv_nsec, times[1].tv_nsec = UTIME_NOW, UTIME_OMIT
    with nogil:
        futimens(fd, times)


def fallocate(int fd, int64_t size):
    cdef int failure = EINTR
    with nogil:
        while failure == EINTR:
            failure = errno if c_fallocate(fd, 0, 0, size) else 0
    if failure:
        raise OSError(failure, os.strerror(failure))


@cython.boundscheck(False)
@cython.wraparound(False)
def transfer_runs(
    int fd,
    int64_t origin,
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    unsigned char[::1] data,
    bint writing,
):
    # The GIL is released once for all runs: a thread that takes it back after each call waits
    # 5 ms for it while the program computes.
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
