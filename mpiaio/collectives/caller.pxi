"""Which asyncio task begins a collective, and at which lines: see core/crossing.c."""


cdef extern from "Python.h":
    """
    #define mpiaio_caller_code(frame) ((PyObject*)PyFrame_GetCode((PyFrameObject*)(frame)))
    #define mpiaio_caller_line(frame) PyFrame_GetLineNumber((PyFrameObject*)(frame))
    #define mpiaio_code_field(code, field) (((PyCodeObject*)(code))->field)
    #define mpiaio_code_name(code) PyUnicode_AsUTF8(mpiaio_code_field(code, co_name))
    #define mpiaio_code_file(code) mpiaio_code_field(code, co_filename)
    """
    object code_of_frame "mpiaio_caller_code" (object frame)
    int line_of_frame "mpiaio_caller_line" (object frame)
    const char* name_of_code "mpiaio_code_name" (object code) except NULL
    PyObject* file_of_code "mpiaio_code_file" (object code)
    PyObject* PyImport_GetModuleDict()
    const char* raw_utf8 "PyUnicode_AsUTF8" (object)
    void PyErr_Clear()

cdef extern from "<stdint.h>":
    const uint32_t UINT32_MAX

cdef extern from "<string.h>":
    const char* strrchr(const char*, int)
    size_t strnlen(const char*, size_t)

cdef enum:
    MOST_CALLER_FRAMES = 8
    TASKS_PER_CALLER = 32  # that `newest_task` looks at, on average
    TEXT_HASH_START = 0x11C9DC5


cdef inline uint32_t hash_text(uint32_t mixed, const char* text) noexcept:
    """Unlike `hash`, it is the same in every process."""
    while text[0]:
        mixed = (mixed ^ <unsigned char>text[0]) * 0x01000193
        text += 1
    return mixed


cdef inline const char* printable(str text) noexcept:
    cdef const char* encoded = raw_utf8(text)
    if encoded == NULL:  # it has a lone surrogate
        PyErr_Clear()
        return "?"
    return encoded


cdef inline void copy_text(char* target, size_t room, const char* text) noexcept:
    memcpy(target, text, strnlen(text, room - 1))


cdef inline running_task():
    # A loop runs only once asyncio has been imported, which is not to be done for this.
    if not asyncio_imported and PyDict_GetItem(
        <object>PyImport_GetModuleDict(), "asyncio.unix_events"
    ) == NULL:
        return None
    loop = running_loop()
    return None if loop is None else asyncio_module().current_task(loop)


cdef sole_callback(task):
    callbacks = getattr(task, "_callbacks", None)
    return callbacks[0][0] if callbacks and len(callbacks) == 1 else None


cdef inline uint32_t label_of_name(const char* name) noexcept:
    if strncmp(name, "Task-", 5) == 0 and b"0" <= name[5] <= b"9":
        return <uint32_t>atoi(name + 5) << 1
    return hash_text(TEXT_HASH_START, name) | core.GIVEN_NAME


cdef identify_task(core.Caller* caller, task):
    """Fill in the name and the identity, and return the task that they are of.

    Python 3.11's `wait_for` runs a coroutine in a new task, on behalf of the one that waits.
    """
    while PY_VERSION_HEX < 0x030C0000 and type(callback := sole_callback(task)) is partial:
        if role_of(callback) != WAIT_FOR_CALLBACK or not callback.args[0]._callbacks:
            break
        if (waiting := task_reading(callback, task)) is None:
            break
        task = waiting
    name = task.get_name()
    cdef const char* text = printable(name)
    copy_text(caller.name, sizeof(caller.name), text)
    caller.label.name = label_of_name(text)
    # A later task may have the same address, but has another name.
    caller.task = <uintptr_t><void*>task ^ <uint64_t>caller.label.name << 32
    return task


cdef uint32_t newest_task_seen = 0
cdef Py_ssize_t looks_to_skip = 0


cdef uint32_t newest_task(uint32_t own) except? 0:
    """The label of the newest task that has asyncio's own name, as far as that is known.

    That takes a look at all tasks. So only a caller that is newer than the last look makes one,
    and among many tasks only a few of those do.
    """
    global newest_task_seen, looks_to_skip
    cdef uint32_t label
    if own > newest_task_seen:
        if looks_to_skip > 0:
            looks_to_skip -= 1
            return own
        tasks = asyncio_module().all_tasks()
        looks_to_skip = len(tasks) // TASKS_PER_CALLER
        for task in tasks:
            name = task.get_name()
            if not (label := label_of_name(printable(name))) & core.GIVEN_NAME:
                newest_task_seen = max(newest_task_seen, label)
    return newest_task_seen


cdef uint64_t calling_task() except? 0:
    """The identity of the running task, or 0."""
    cdef core.Caller caller
    if (task := running_task()) is None:
        return 0
    identify_task(&caller, task)
    return caller.task


cdef inline uint32_t hash_frame(uint32_t mixed, frame, int line) except? 0:
    code = code_of_frame(frame)
    return hash_text((mixed ^ line) * 0x01000193, name_of_code(code))


cdef int describe_caller(core.Caller* caller, running) except -1:
    """Fill in a record of zeros, unless the task is the library's own."""
    cdef void* innermost = PyEval_GetFrame()
    cdef uint32_t lines = TEXT_HASH_START
    cdef int line, frames = 0
    cdef const char* text
    outermost = getattr(running.get_coro(), "cr_frame", None)
    frame = None if innermost == NULL else <object>innermost
    while frame is not None and frames < MOST_CALLER_FRAMES:
        if frame_owner(frame_globals(frame)) == PROGRAM_FRAME:
            line = line_of_frame(frame)
            lines = hash_frame(lines, frame, line)
            if not frames:
                text = printable(<str>file_of_code(code_of_frame(frame)))
                text = text if strrchr(text, b"/") == NULL else strrchr(text, b"/") + 1
                copy_text(caller.file, sizeof(caller.file), text)
                caller.line = line
            frames += 1
        frame = None if frame is outermost else frame.f_back
    if not frames:
        return 0
    task = identify_task(caller, running)
    if task is not running and (frame := getattr(task.get_coro(), "cr_frame", None)) is not None:
        lines = hash_frame(lines, frame, line_of_frame(frame))
    is_given = caller.label.name & core.GIVEN_NAME
    caller.newest_task = UINT32_MAX if is_given else newest_task(caller.label.name)
    caller.label.lines = 1 + lines % 0xFFFF
    return 0
