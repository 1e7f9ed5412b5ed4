"""The system calls that Python's `os` lacks."""


cdef extern from "<fcntl.h>" nogil:
    int c_fallocate "fallocate"(int fd, int mode, int64_t offset, int64_t length)

cdef extern from "<sys/stat.h>" nogil:
    enum: UTIME_NOW, UTIME_OMIT
    int futimens(int fd, const timespec* times)

cdef extern from "<sys/vfs.h>" nogil:
    struct FileSystem "statfs":
        long f_type
    int fstatfs(int fd, FileSystem* found)
    int statfs(const char* path, FileSystem* found)

cdef enum:
    NFS_SUPER_MAGIC = 0x6969


def is_on_nfs(file):
    cdef FileSystem found
    cdef const char* path = <const char*>file if type(file) is bytes else NULL
    cdef int failure, fd = -1 if path else file
    with nogil:
        failure = errno if (statfs(path, &found) if path else fstatfs(fd, &found)) else 0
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
