"""Changing the exit status once the program has ended, for which Python has no call."""

from libc.errno cimport EINTR, errno
from libc.stdio cimport fflush
from posix.types cimport pid_t
from posix.unistd cimport _exit, getpid, read


cdef extern from "Python.h":
    int Py_AtExit(void (*function)() noexcept)

cdef extern from "<stdlib.h>":
    """
    #ifndef __GLIBC__  /* no other C library tells an exit handler the status */
    #define on_exit(function, argument) (-1)
    #endif
    """
    int on_exit(void (*function)(int, void*) noexcept, void* argument)

cdef extern from "<sys/socket.h>":
    enum: SHUT_WR
    int shutdown(int fd, int how)


cdef int keeper_fd
cdef pid_t keepers_guest


cdef void exit_with_failure() noexcept:
    fflush(NULL)
    _exit(1)


def fail_after_shutdown():
    Py_AtExit(exit_with_failure)


cdef void exit_as_keeper_says(int own_status, void* unused) noexcept:
    cdef unsigned char status = 0
    if own_status & 0xFF or getpid() != keepers_guest:  # a process that fails waits for nobody
        return
    fflush(NULL)
    shutdown(keeper_fd, SHUT_WR)
    while read(keeper_fd, &status, 1) < 0 and errno == EINTR:
        pass
    if status:
        _exit(status)


def take_status_from(int fd):
    """If this process exits with 0, shut the socket down, and wait for a byte: the true status."""
    global keeper_fd, keepers_guest
    keeper_fd, keepers_guest = fd, getpid()
    on_exit(exit_as_keeper_says, NULL)
