"""Telling asyncio's calls on a request from the program's. Every await of a receive asks."""

from cpython.dict cimport PyDict_GetItem
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_Tailmatch


cdef extern from "Python.h":
    """
    static PyObject* mpiaio_variable(PyObject* frame, PyObject* name) {
    #if PY_VERSION_HEX >= 0x030C0000
        return PyFrame_GetVar((PyFrameObject*)frame, name);
    #else
        PyObject* variables = PyFrame_GetLocals((PyFrameObject*)frame);
        PyObject* value = variables == NULL ? NULL : PyObject_GetItem(variables, name);
        Py_XDECREF(variables);
        return value;
    #endif
    }
    #define mpiaio_current_frame() ((PyObject*)PyEval_GetFrame())
    #define mpiaio_globals_of(frame) PyFrame_GetGlobals((PyFrameObject*)(frame))
    """
    PyObject* PyEval_GetGlobals()
    PyObject* current_frame "mpiaio_current_frame" ()
    object globals_of "mpiaio_globals_of" (object frame)
    object variable "mpiaio_variable" (object frame, object name)


cdef enum Author:
    PROGRAM
    BETWEEN  # the request's methods and their wrappers, and `asyncio.futures._get_loop`
    ASYNCIO


cdef Author author_of(module_globals) except *:
    cdef PyObject* name = PyDict_GetItem(module_globals, "__name__")
    if name == NULL or type(<object>name) is not str:
        return PROGRAM
    if <str>name == "asyncio.tasks":
        return ASYNCIO
    if PyUnicode_Tailmatch(<object>name, "mpiaio.", 0, 7, -1) == 1:
        return BETWEEN
    return BETWEEN if <str>name == "asyncio.futures" else PROGRAM


# The globals of the program's module that awaited last, so that its next await needs no look-up.
# Only the address is compared: a reference would keep the module's objects alive at exit.
cdef PyObject* latest_program = NULL


cpdef asyncio_caller():
    global latest_program
    cdef PyObject* innermost = PyEval_GetGlobals()  # which, unlike a frame, allocates nothing
    if innermost == NULL or innermost == latest_program:
        return None
    if author_of(<object>innermost) == PROGRAM:
        latest_program = innermost
        return None
    if current_frame() == NULL:
        return None
    cdef Author author
    frame = <object>current_frame()
    while frame is not None:
        author = author_of(globals_of(frame))
        if author != BETWEEN:
            return frame if author == ASYNCIO else None
        frame = frame.f_back
    return None


cdef variable_of(frame, str name):
    """`frame.f_locals[name]`, without copying the other variables where Python allows that."""
    return variable(frame, name)
