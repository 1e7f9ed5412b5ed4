"""Changing the exit status from an `atexit` handler, for which Python has no call."""

from libc.stdio cimport fflush
from posix.unistd cimport _exit


cdef extern from "Python.h":
    int Py_AtExit(void (*function)() noexcept)


cdef void exit_with_failure() noexcept:
    fflush(NULL)
    _exit(1)


def fail_after_shutdown():
    Py_AtExit(exit_with_failure)
