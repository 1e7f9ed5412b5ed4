"""Starting a thread at any time before the interpreter is torn down.

`threading` refuses to start one in an `atexit` callback on Python 3.12. The C API has no such
check, and the interpreter does let threads run until the last callback has returned.
"""


cdef extern from "pythread.h":
    unsigned long PYTHREAD_INVALID_THREAD_ID
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)


cdef void run_native_thread(void* argument) noexcept with gil:
    work = <object>argument
    Py_DECREF(work)
    work()


def start_native_thread(work):
    """Call `work` on a new thread, for which the exit does not wait."""
    Py_INCREF(work)
    if PyThread_start_new_thread(run_native_thread, <void*>work) == PYTHREAD_INVALID_THREAD_ID:
        Py_DECREF(work)
        raise RuntimeError("cannot start a thread")
