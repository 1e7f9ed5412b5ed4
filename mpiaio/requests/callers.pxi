"""Who is using a request: which loop runs, and whether the caller is asyncio or the program.

A program that never awaits is spared the import of asyncio, so it is reached only through here.
"""


cdef extern from "Python.h":
    """
    static PyObject* mpiaio_frame_variable(PyObject* frame, PyObject* name) {
    #if PY_VERSION_HEX >= 0x030C0000
        return PyFrame_GetVar((PyFrameObject*)frame, name);
    #else
        PyObject* variables = PyFrame_GetLocals((PyFrameObject*)frame);
        PyObject* value = variables == NULL ? NULL : PyObject_GetItem(variables, name);
        Py_XDECREF(variables);
        return value;
    #endif
    }
    #define mpiaio_frame_globals(frame) PyFrame_GetGlobals((PyFrameObject*)(frame))
    """
    PyObject* PyEval_GetGlobals()
    PyObject* PyThreadState_GetDict()
    object frame_globals "mpiaio_frame_globals" (object frame)
    object get_frame_variable "mpiaio_frame_variable" (object frame, object name)


# Once imported: the module, and its `_get_running_loop`. Threads that race append the same pair.
cdef list asyncio_imported = []
cdef list last_running_loop = []  # on Python 3.11: asyncio's record of a loop, and that loop
os.register_at_fork(after_in_child=last_running_loop.clear)


cdef asyncio_module():
    if not asyncio_imported:
        import asyncio

        asyncio_imported.extend((asyncio, asyncio._get_running_loop))
    return asyncio_imported[0]


cdef running_loop():
    """The loop that runs in this thread, or None."""
    if not asyncio_imported:
        asyncio_module()
    if PY_VERSION_HEX >= 0x030C0000:
        return asyncio_imported[1]()
    # Python 3.11 calls getpid() each time, to notice a fork, and a suspending await asks three
    # times. It stores a new record whenever a loop starts or stops, so while the thread has the
    # same record, the last answer holds.
    cdef PyObject* record = PyDict_GetItem(
        <object>PyThreadState_GetDict(), "__asyncio_running_event_loop__"
    )
    if last_running_loop and record == <PyObject*>last_running_loop[0]:
        return last_running_loop[1]
    loop = asyncio_imported[1]()
    if record != NULL:
        last_running_loop[:] = <object>record, loop
    return loop


cdef enum FrameOwner:
    PROGRAM_FRAME
    FORWARDING_FRAME  # a wrapper of the request's methods, or `asyncio.futures._get_loop`
    ASYNCIO_TASKS_FRAME


cdef FrameOwner frame_owner(module_globals) except *:
    cdef PyObject* name = PyDict_GetItem(module_globals, "__name__")
    if name == NULL or type(<object>name) is not str:
        return PROGRAM_FRAME
    cdef const char* text = PyUnicode_AsUTF8(<object>name)
    if strcmp(text, "asyncio.tasks") == 0:
        return ASYNCIO_TASKS_FRAME
    if strncmp(text, "mpiaio.", 7) == 0 or strcmp(text, "asyncio.futures") == 0:
        return FORWARDING_FRAME
    return PROGRAM_FRAME


cdef bint is_asyncio_tasks(module_globals) except -1:
    return frame_owner(module_globals) == ASYNCIO_TASKS_FRAME


cdef asyncio_caller():
    """The frame of `asyncio.tasks` that is calling a request's method, or None."""
    cdef PyObject* innermost = PyEval_GetGlobals()  # which, unlike a frame, allocates nothing
    if innermost == NULL or frame_owner(<object>innermost) == PROGRAM_FRAME:
        return None
    if PyEval_GetFrame() == NULL:
        return None
    cdef FrameOwner owner
    frame = <object>PyEval_GetFrame()
    while frame is not None:
        owner = frame_owner(frame_globals(frame))
        if owner != FORWARDING_FRAME:
            return frame if owner == ASYNCIO_TASKS_FRAME else None
        frame = frame.f_back
    return None


cdef frame_variable(frame, str name):
    """`frame.f_locals[name]`, without copying the other variables where Python allows that."""
    return get_frame_variable(frame, name)
