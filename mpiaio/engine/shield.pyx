"""Putting a Ctrl-C off until a piece of the library's own Python code has run.

It swaps the C handler, not Python's: that is faster, and leaves whatever the program, its loop or
another library installed exactly as it was.
"""

import os
from threading import main_thread

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libc.signal cimport SIGINT, sig_atomic_t
from posix.signal cimport SA_RESTART, kill, sigaction, sigaction_t
from posix.unistd cimport getpid


cdef extern from "Python.h":
    int PyErr_SetInterruptEx(int signal) nogil


cdef unsigned long main_ident = main_thread().ident  # Python runs handlers in no other thread
cdef volatile sig_atomic_t is_up = False
cdef volatile sig_atomic_t was_struck = False
cdef sigaction_t noting, displaced


cdef void note_strike(int signal) noexcept nogil:
    global was_struck
    if is_up:
        was_struck = True
    else:  # `system` on another thread saved this handler, and put it back later
        PyErr_SetInterruptEx(signal)


noting.sa_handler, noting.sa_flags = note_strike, SA_RESTART


cdef int call_shielded(function, tuple arguments) except -1:
    """The function is called whatever signal was pending, whose exception is raised afterwards."""
    global is_up, was_struck
    if is_up or <unsigned long>PyThread_get_thread_ident() != main_ident:
        function(*arguments)
        return 0
    is_up = True
    sigaction(SIGINT, &noting, &displaced)
    try:
        try:
            PyErr_CheckSignals()
        finally:
            function(*arguments)
    finally:
        lower()
        if was_struck:
            was_struck = False
            kill(getpid(), SIGINT)
    return PyErr_CheckSignals()  # here, rather than in the next callback


cdef class Shielded:
    cdef object callback

    def __init__(self, callback):
        self.callback = callback

    def __call__(self, argument):
        call_shielded(self.callback, (argument,))


cdef void lower() noexcept:
    global is_up
    cdef sigaction_t found
    if is_up:
        is_up = False
        sigaction(SIGINT, &displaced, &found)
        if found.sa_handler != noting.sa_handler:  # a signal handler has installed another
            sigaction(SIGINT, &found, NULL)


def _reset_in_child():
    """Another thread may have forked while the shield was up."""
    global main_ident, was_struck
    lower()
    main_ident, was_struck = PyThread_get_thread_ident(), False


os.register_at_fork(after_in_child=_reset_in_child)
