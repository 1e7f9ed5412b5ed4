"""Reading and changing the exit status of a program that has ended. Python can do neither."""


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

cdef extern from "<dirent.h>":
    ctypedef struct DIR
    struct dirent:
        char* d_name
    DIR* opendir(const char* path)
    dirent* readdir(DIR* directory)
    int closedir(DIR* directory)


cdef int singleton_launcher_fd
cdef pid_t status_taker


cdef void exit_with_failure() noexcept:
    exit(1)


def fail_after_shutdown():
    Py_AtExit(exit_with_failure)


cdef void close_pipe_readers() noexcept:
    """A host such as Jupyter's kernel captures its output, and so its children's, in a pipe that a
    thread reads. That thread has stopped, so the children would block, and never end.
    """
    cdef struct_stat facts
    cdef dirent* entry
    cdef int fd
    cdef DIR* directory = opendir("/proc/self/fd")
    if directory == NULL:
        return
    while (entry := readdir(directory)) != NULL:
        fd = atoi(entry.d_name)
        if fd > 2 and fstat(fd, &facts) == 0 and S_ISFIFO(facts.st_mode):
            if fcntl(fd, F_GETFL) & O_ACCMODE == O_RDONLY:
                close(fd)
    closedir(directory)


cdef void exit_with_launchers_status(int own_status, void* unused) noexcept:
    cdef unsigned char status = 0
    if own_status & 0xFF or getpid() != status_taker:  # a process that fails waits for nobody
        return
    fflush(NULL)
    close_pipe_readers()
    shutdown(singleton_launcher_fd, SHUT_WR)
    while read(singleton_launcher_fd, &status, 1) < 0 and errno == EINTR:
        pass
    if status:
        exit(status)  # glibc goes on with the remaining handlers, such as HDF5's flush


def take_status_from(int fd):
    """If this process exits with 0, shut the socket down, and wait for a byte: the true status."""
    global singleton_launcher_fd, status_taker
    singleton_launcher_fd, status_taker = fd, getpid()
    on_exit(exit_with_launchers_status, NULL)


cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030C0000
    /* Python 3.11's sys.exit makes no instance unless something catches it. The function is
       changed in place, because `sys.exit(main())` has looked it up before main opens a file. */
    static PyMethodDef plain_exit, changed_exit;

    static PyObject* exit_with_instance(PyObject* sys, PyObject* const* args, Py_ssize_t count) {
        PyObject *type, *value, *trace;
        ((_PyCFunctionFast)(void (*)(void))plain_exit.ml_meth)(sys, args, count);
        PyErr_Fetch(&type, &value, &trace);
        PyErr_NormalizeException(&type, &value, &trace);
        PyErr_Restore(type, value, trace);
        return NULL;
    }

    static void make_exit_raise_instances(PyObject* function) {
        if (PyCFunction_Check(function) && PyCFunction_GET_FLAGS(function) == METH_FASTCALL) {
            plain_exit = changed_exit = *((PyCFunctionObject*)function)->m_ml;
            changed_exit.ml_meth = (PyCFunction)(void (*)(void))exit_with_instance;
            ((PyCFunctionObject*)function)->m_ml = &changed_exit;
        }
    }
    #else
    #define make_exit_raise_instances(function)
    #endif
    """
    void make_exit_raise_instances(object function)
    void PyType_Modified(type)


cdef object plain_code = SystemExit.code
cdef bint is_failure = False


def _read_code(error):
    global is_failure
    code = plain_code.__get__(error)
    if PyEval_GetFrame() == NULL:
        is_failure = code % 256 != 0 if isinstance(code, int) else code is not None
    return code


def watch_system_exit():
    """The interpreter reads the `code` of an uncaught SystemExit, drops the exception, and only
    then runs the exit callbacks. That read is the only one with no Python frame under it, so it can
    be told from a program's look at an exception that it has caught.
    """
    [attributes] = gc.get_referents(SystemExit.__dict__)  # the dict behind the read-only proxy
    attributes["code"] = property(_read_code, plain_code.__set__, plain_code.__delete__)
    PyType_Modified(SystemExit)
    make_exit_raise_instances(sys.exit)


def is_exiting_with_failure():
    return is_failure
