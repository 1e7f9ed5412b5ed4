"""mpi4py's C functions, with which extensions convert between its objects and C handles."""

cdef dict capsule_classes = {}


cdef object from_c_handle(str name, int64_t handle):
    return capsule_classes[name].fromhandle(handle)


cdef int* c_handle_in(str name, argument) except NULL:
    if not isinstance(argument, capsule_classes[name]):
        raise TypeError(f"expected MPI.{name}, got {type(argument).__name__}")
    if isinstance(argument, BaseRequest):
        argument.handle  # a request has none until it is asked for it
    return &(<HandleBase>argument)._handle


cdef object status_new(intptr_t address):
    if address in (0, STATUS_IGNORE):
        return new_status()
    return load_status(address)


cdef void* status_get(argument) except NULL:
    return <void*>STATUS_IGNORE if argument is None else &(<BaseStatus?>argument)._count_lo


cdef extern from *:
    """
    /* A C function has no closure, so each class needs two of its own. */
    static PyObject* (*mpiaio_from_c_handle)(PyObject* name, int64_t handle);
    static int* (*mpiaio_c_handle_in)(PyObject* name, PyObject* argument);

    #define CAPSULE_CLASSES(X) \\
        X(Datatype, int) X(Request, int) X(Prequest, int) X(Grequest, int) X(Message, int) \\
        X(Op, int) X(Group, int) X(Info, int) X(Errhandler, int) X(Session, int) X(Comm, int) \\
        X(Win, int) X(File, intptr_t)
    #define CAPSULE_FUNCTIONS(Class, Handle) \\
        static PyObject* mpiaio_name_of_##Class; \\
        static PyObject* mpiaio_new_##Class(Handle handle) { \\
            return mpiaio_from_c_handle(mpiaio_name_of_##Class, handle); \\
        } \\
        static int* mpiaio_get_##Class(PyObject* argument) { \\
            return mpiaio_c_handle_in(mpiaio_name_of_##Class, argument); \\
        }
    #define CAPSULE_ROW(Class, Handle) \\
        {#Class, &mpiaio_name_of_##Class, mpiaio_new_##Class, mpiaio_get_##Class},

    CAPSULE_CLASSES(CAPSULE_FUNCTIONS)
    static struct MpiaioCapsuleRow { const char* name; PyObject** kept_name; void *make, *get; }
        mpiaio_capsule_rows[] = {CAPSULE_CLASSES(CAPSULE_ROW) {0}};
    """
    struct CapsuleRow "MpiaioCapsuleRow":
        const char* name
        PyObject** kept_name
        void* make
        void* get

    CapsuleRow* capsule_rows "mpiaio_capsule_rows"
    object (*shared_new "mpiaio_from_c_handle")(str, int64_t)
    int* (*shared_get "mpiaio_c_handle_in")(str, object) except NULL


cdef list capsule_signatures = []  # a capsule does not copy its name


cdef object capsule_of(void* function, str signature):
    capsule_signatures.append(signature.encode())
    return PyCapsule_New(function, PyBytes_AS_STRING(capsule_signatures[-1]), NULL)


def make_capsules(dict classes not None):
    global shared_new, shared_get
    shared_new, shared_get = from_c_handle, c_handle_in
    cdef CapsuleRow* row = capsule_rows
    capsules = {
        "PyMPIStatus_New": capsule_of(<void*>status_new, "PyObject *(MPI_Status *)"),
        "PyMPIStatus_Get": capsule_of(<void*>status_get, "MPI_Status *(PyObject *)"),
    }
    while row.name != NULL:
        name = row.name.decode()
        capsule_classes[name], row.kept_name[0] = classes[name], <PyObject*>name
        c_type = "MPI_Request" if name.endswith("equest") else f"MPI_{name}"
        capsules[f"PyMPI{name}_New"] = capsule_of(row.make, f"PyObject *({c_type})")
        if c_type == f"MPI_{name}":
            capsules[f"PyMPI{name}_Get"] = capsule_of(row.get, f"{c_type} *(PyObject *)")
        row += 1
    return capsules
