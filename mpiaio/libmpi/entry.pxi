"""The general path of a call from C or Fortran: to the function that was generated for it."""

cdef extern from "<sys/syscall.h>":
    enum: SYS_gettid

cdef dict generated_calls = None

compiled_threads = {}


def is_in_compiled_call():
    return direct.python_is_entered()


def has_compiled_callers():
    return generated_calls is not None


cdef inline int note_compiled_thread() except -1:
    if direct.python_thread_is_new():
        compiled_threads[<unsigned long>PyThread_get_thread_ident()] = syscall(SYS_gettid)
    return 0


cdef int run_generated(const direct.CompiledCall* call) except? -1:
    cdef direct.EntryPoint* entry = call.entry
    cdef int index
    note_compiled_thread()
    if entry.function == NULL:
        entry.function = <void*>generated_calls[entry.name.decode()]  # the module keeps it
    cdef tuple arguments = PyTuple_New(1 + entry.arity)
    for index in range(1 + entry.arity):
        word = <object>(call.words[index - 1] if index else <int64_t>call.site)
        Py_INCREF(word)
        PyTuple_SET_ITEM(arguments, index, word)
    return (<object>entry.function)(*arguments)


cdef int call_generally(const direct.CompiledCall* call) noexcept:
    try:
        return run_generated(call)
    except BaseException as error:  # a signal handler's, outside the function's own `try`
        return generated_calls["failures"].code_for(error, call.entry.name.decode(), 0, ())


def serve_compiled_calls(dict calls not None):
    global generated_calls
    generated_calls = calls
    direct.upcalls.general, direct.upcalls.finish = call_generally, finish_direct_call
    direct.upcalls.open_comm, direct.upcalls.open_type = open_direct_comm, open_direct_type
    direct.upcalls.plan, direct.upcalls.dispatch = plan_collective, dispatch_for_direct
    return <intptr_t><void*>direct.direct_handler_for
