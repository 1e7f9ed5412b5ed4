"""Who is using a request: which call made it, which loop runs, and whether asyncio is the caller.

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
    #if PY_VERSION_HEX < 0x030C0000
    #define mpiaio_thread_dict_version() (((PyDictObject*)PyThreadState_GetDict())->ma_version_tag)
    #else
    #define mpiaio_thread_dict_version() 0
    #endif

    /* The name of the Python function that is calling. PyEval_GetFrame would allocate a frame
       object, which is too much for each message. */
    #if PY_VERSION_HEX < 0x030C0000
    #include "internal/pycore_frame.h"
    #define PyUnstable_InterpreterFrame_GetCode(frame) Py_NewRef((frame)->f_code)
    #endif
    static inline PyObject* mpiaio_calling_function(void) {
    #if PY_VERSION_HEX >= 0x030D0000
        struct _PyInterpreterFrame* frame = PyThreadState_Get()->current_frame;
    #else
        struct _PyInterpreterFrame* frame = PyThreadState_Get()->cframe->current_frame;
    #endif
        PyObject* code = PyUnstable_InterpreterFrame_GetCode(frame);
        PyObject* name = Py_NewRef(((PyCodeObject*)code)->co_name);
        Py_DECREF(code);
        return name;
    }
    """
    str calling_function "mpiaio_calling_function" ()
    Py_UCS4 PyUnicode_READ_CHAR(object, Py_ssize_t)
    PyObject* PyEval_GetGlobals()
    uint64_t thread_dict_version "mpiaio_thread_dict_version" ()
    object frame_globals "mpiaio_frame_globals" (object frame)
    # `frame.f_locals[name]`, without copying the other variables where Python allows that.
    object frame_variable "mpiaio_frame_variable" (object frame, object name)


# Once imported: the module, and its `_get_running_loop`. Threads that race append the same pair.
cdef list asyncio_imported = []
# On Python 3.11: the last answer of `running_loop`, and the version of the thread's dict for it.
cdef object last_loop = None
cdef uint64_t last_version = 0


cdef inline str calling_method():
    """The name of the public method that is making a request, itself or through private ones."""
    cdef str name = calling_function()
    if PyUnicode_READ_CHAR(name, 0) != "_":
        return name
    frame = <object>PyEval_GetFrame()
    while is_private(frame.f_code.co_name) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_name


cdef inline bint is_private(str name) except -1:
    return name.startswith("_") and not name.endswith("__")


cdef asyncio_module():
    if not asyncio_imported:
        import asyncio

        asyncio_imported.extend((asyncio, asyncio._get_running_loop))
    return asyncio_imported[0]


cdef running_loop():
    """The loop that runs in this thread, or None."""
    global last_version, last_loop
    if not asyncio_imported:
        asyncio_module()
    if PY_VERSION_HEX >= 0x030C0000:
        return asyncio_imported[1]()
    # Python 3.11 calls getpid() each time, to notice a fork, and every await asks. It keeps the
    # running loop in the thread's dict, whose version no other dict and no later content has. So
    # while the version is the same, the last answer holds.
    cdef uint64_t version = thread_dict_version()
    if version != last_version:
        loop = asyncio_imported[1]()
        # Dropping the last loop may run its destructor, so that waits until both are set.
        _previous, last_loop, last_version = last_loop, loop, version
        return loop
    return last_loop


def forget_running_loop():
    global last_version, last_loop
    last_version, last_loop = 0, None


os.register_at_fork(after_in_child=forget_running_loop)


cdef enum FrameOwner:
    PROGRAM_FRAME
    FORWARDING_FRAME  # a wrapper of the request's methods, or `asyncio.futures._get_loop`
    ASYNCIO_TASKS_FRAME


cdef FrameOwner frame_owner(module_globals) except *:
    cdef PyObject* name = PyDict_GetItem(module_globals, "__name__")
    if name == NULL or type(<object>name) is not str:
        return PROGRAM_FRAME
    cdef const char* text = PyUnicode_AsUTF8(<object>name)
    # Like `wait_for`, an `anext` of `comm.messages()` can be all that a task runs, and then only
    # takes a result towards the program. It needs the same relay.
    if strcmp(text, "asyncio.tasks") == 0 or strcmp(text, "mpiaio.comm.message_iterator") == 0:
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
