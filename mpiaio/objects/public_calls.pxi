"""The one entry to, and exit from, every public call. See docs/design/public-calls.md.

Each public function, method and property accessor goes through a `PublicCall`. Error handlers and
tools never change a class: they fill in `hooks`, which every `PublicCall` consults.
"""


cdef extern from "Python.h":
    """
    /* Cython cannot declare these. METHOD_DESCRIPTOR lets the interpreter call `comm.Send(...)`
       without making a bound method, and it caches that look-up only for an immutable type. */
    static void mpiaio_make_method_type(PyTypeObject* type, Py_ssize_t vectorcall_offset) {
        type->tp_vectorcall_offset = vectorcall_offset;
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR
            | Py_TPFLAGS_IMMUTABLETYPE;
    }
    static int mpiaio_define_member(PyTypeObject* type, PyObject* name, PyObject* value) {
        if (!(type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE))
            return PyObject_SetAttr((PyObject*)type, name, value);
        PyType_Modified(type);  /* a compiled class, which refuses setattr */
        return PyDict_SetItem(type->tp_dict, name, value);
    }
    static PyObject* mpiaio_take_exception(void) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_NormalizeException(&type, &value, &traceback);
        if (traceback != NULL) PyException_SetTraceback(value, traceback);
        Py_XDECREF(type);
        Py_XDECREF(traceback);
        return value;
    }
    static void mpiaio_set_exception(PyObject* error) {
        PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
    }
    #define mpiaio_await_slot(type) ((type)->tp_as_async->am_await)
    #define mpiaio_set_await_slot(type, function) (mpiaio_await_slot(type) = (function))
    """
    ctypedef PyObject* (*vectorcallfunc)(PyObject*, PyObject* const*, size_t, PyObject*) noexcept
    ctypedef PyObject* (*awaitfunc "unaryfunc")(PyObject*) noexcept

    void make_method_type "mpiaio_make_method_type" (PyTypeObject*, Py_ssize_t)
    int define_member "mpiaio_define_member" (PyTypeObject*, object, object) except -1
    object take_exception "mpiaio_take_exception" ()
    void set_exception "mpiaio_set_exception" (object)
    awaitfunc await_slot "mpiaio_await_slot" (PyTypeObject*)
    void set_await_slot "mpiaio_set_await_slot" (PyTypeObject*, awaitfunc)

    # These return NULL for an error and leave it set, so that Cython adds no traceback entry.
    PyObject* raw_vectorcall "PyObject_Vectorcall" (PyObject*, PyObject* const*, size_t, PyObject*)
    PyObject* raw_call "PyObject_CallObject" (object, object)
    PyObject* raw_call_with "PyObject_CallFunctionObjArgs" (object, ...)
    bint exception_matches "PyErr_ExceptionMatches" (object)

    vectorcallfunc PyVectorcall_Function(object)
    Py_ssize_t PyVectorcall_NARGS(size_t)
    object PyVectorcall_Call(object, object, object)
    object PyMethod_New(object, object)


cdef object MPI_ERROR_CLASS = errors.MPIError


@cython.final
cdef class CallHooks:
    """What the layers above do at a public call. The stub describes each field."""

    cdef readonly object dispatch, on_result, on_error
    cdef public bint paused
    cdef bint any_set

    def set_dispatch(self, dispatch):
        with call_hooks_lock:
            with cython.critical_section(self):  # a call on another thread may be reading it
                self.dispatch = dispatch
            self.update()

    def set_error_hooks(self, on_result, on_error):
        with call_hooks_lock:
            with cython.critical_section(self):
                self.on_result, self.on_error = on_result, on_error
            self.update()

    def clear(self):
        self.set_dispatch(None)
        self.set_error_hooks(None, None)

    def accessor_failed(self, error, subject):
        cdef void* frame = PyEval_GetFrame()
        with cython.critical_section(self):
            on_error = self.on_error
        if on_error is not None:
            on_error(error, None if frame == NULL else <object>frame, (subject,))
        return error

    cdef update(self):
        cdef bint any_set = self.dispatch is not None or self.on_error is not None
        direct.direct_pause(self.dispatch is not None)
        if any_set != self.any_set:
            self.any_set = any_set
            switch_plain_functions(any_set)


cdef object call_hooks_lock = RLock()
cdef CallHooks call_hooks = CallHooks()
hooks = call_hooks


@cython.final
cdef class PublicCall:
    # A transparent proxy for a function: `inspect`, `help` and `mock` see the function's class
    # and attributes. It has no docstring of its own, which would hide the function's.

    cdef vectorcallfunc entry  # always `enter_public_call`: the interpreter reads it from here
    cdef vectorcallfunc implementation
    cdef readonly object function
    cdef readonly str owner, name
    cdef readonly bint is_accessor
    cdef bint is_forwarded_to  # then a frame of `forwarding` lies between it and the caller
    cdef object __weakref__

    def __cinit__(self, function, str owner, str name, bint is_accessor=False):
        self.function, self.owner, self.name, self.is_accessor = function, owner, name, is_accessor
        self.entry = enter_public_call
        self.implementation = PyVectorcall_Function(function)
        if self.implementation == NULL:
            self.implementation = raw_vectorcall

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def __get__(self, instance, cls):
        return self if instance is None else PyMethod_New(self, instance)

    def __getattr__(self, name):
        return getattr(self.function, name)

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return f"<function MPI.{self.__qualname__}>"

    @property
    def __class__(self):
        return type(self.function)

    @property
    def __wrapped__(self):
        return self.function

    @property
    def __doc__(self):
        return self.function.__doc__

    @property
    def __module__(self):
        return "mpiaio.MPI"

    @property
    def __qualname__(self):
        return f"{self.owner}.{self.name}" if self.owner else self.name


cdef void enable_vectorcall(PublicCall sample) noexcept:
    make_method_type(<PyTypeObject*>PublicCall, <char*>&sample.entry - <char*><PyObject*>sample)


enable_vectorcall(PublicCall(len, "", "len"))


cdef PyObject* enter_public_call(
    PyObject* call, PyObject* const* args, size_t nargsf, PyObject* kwnames
) noexcept:
    if not call_hooks.any_set:
        return (<PublicCall>call).implementation(
            <PyObject*>(<PublicCall>call).function, args, nargsf, kwnames
        )
    cdef PyObject* result = call_with_hooks(<PublicCall>call, args, nargsf, kwnames)
    if result == NULL:
        leave_with_error(<PublicCall>call, args, nargsf, kwnames)
    return result


cdef PyObject* call_with_hooks(
    PublicCall call, PyObject* const* args, size_t nargsf, PyObject* kwnames
) noexcept:
    cdef PyObject* result
    cdef PyObject* replaced
    with cython.critical_section(call_hooks):
        dispatch, on_result = call_hooks.dispatch, call_hooks.on_result
    if dispatch is None or call.is_accessor:
        result = call.implementation(<PyObject*>call.function, args, nargsf, kwnames)
    else:
        try:
            arguments = (call, calling_frame(call), *unpack_arguments(args, nargsf, kwnames))
        except BaseException as error:
            set_exception(error)
            return NULL
        result = raw_call(dispatch, arguments)
    if result == NULL or result == <PyObject*>None:
        return result
    if on_result is None or call.is_accessor or not PyVectorcall_NARGS(nargsf):
        return result
    replaced = raw_call_with(on_result, <PyObject*>call, args[0], result, NULL)
    Py_XDECREF(result)
    return replaced


cdef calling_frame(PublicCall call):
    """The frame that made the call. None if the interpreter did, as for an `atexit` callback."""
    cdef void* frame = PyEval_GetFrame()
    if frame == NULL:
        return None
    return (<object>frame).f_back if call.is_forwarded_to else <object>frame


cdef tuple unpack_arguments(PyObject* const* args, size_t nargsf, PyObject* kwnames):
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(nargsf)
    cdef tuple names = () if kwnames == NULL else <tuple>kwnames
    return (
        tuple([<object>args[index] for index in range(count)]),
        {names[index]: <object>args[count + index] for index in range(len(names))},
    )


cdef void leave_with_error(
    PublicCall call, PyObject* const* args, size_t nargsf, PyObject* kwnames
) noexcept:
    """Show a pending MPI error to `on_error`. An exception that it raises replaces the error."""
    with cython.critical_section(call_hooks):
        on_error = call_hooks.on_error
    if on_error is None or not exception_matches(MPI_ERROR_CLASS):
        return
    error = take_exception()
    try:
        positional, keywords = unpack_arguments(args, nargsf, kwnames)
        on_error(error, calling_frame(call), (*positional, *keywords.values()))
    except BaseException as from_hook:
        if from_hook is not error and from_hook.__context__ is None:
            from_hook.__context__ = error
        error = from_hook
    set_exception(error)


# `await request` calls a slot of the type, with no look-up of `__await__`. To keep that speed, the
# slot gets an entry of its own, with the same test for hooks.
cdef PublicCall await_call = None
cdef awaitfunc await_implementation = NULL


cdef PyObject* enter_await(PyObject* request) noexcept:
    if call_hooks.any_set:
        return enter_public_call(<PyObject*>await_call, &request, 1, NULL)
    return await_implementation(request)


# The functions and methods that need no descriptor, with their owners and names: see forwarding.py.
cdef dict plain_functions = {}


cdef switch_plain_functions(bint forward):
    for function, (owner, name) in plain_functions.items():
        if not hasattr(function, "__wrapped__"):
            forwarding.prepare(function, lambda copy: forwarded_call(copy, owner, name))
        forwarding.switch(function, forward)


cdef PublicCall forwarded_call(function, str owner, str name):
    cdef PublicCall call = PublicCall(function, owner, name)
    call.is_forwarded_to = True
    return call


def define_public_calls(dict namespace):
    classes = {
        value
        for name, value in namespace.items()
        if name[0] != "_" and isinstance(value, type) and not issubclass(value, BaseException)
    }
    for name, value in list(namespace.items()):
        if name[0] == "_":
            continue
        if forwarding.can_forward(value):
            plain_functions[value] = "", name
        elif is_routine(value):
            namespace[name] = PublicCall(value, "", name)
    # Read all classes first: a definition on a base would hide the original from its subclasses.
    definitions = [
        (cls, name, member)
        for cls in classes
        for name, member in own_public_members(cls, classes).items()
    ]
    uses = Counter([id(member) for _, _, member in definitions])
    for cls, name, member in definitions:
        if name == "__await__" and hasattr(member, "__objclass__"):  # it is compiled
            define_await(cls, member)
        elif forwarding.can_forward(member):
            if uses[id(member)] > 1:  # a function that is shared would not know its owner and name
                member = forwarding.copy_of(member)
                member.__module__, member.__name__ = cls.__module__, name
                member.__qualname__ = f"{cls.__name__}.{name}"
                define_member(<PyTypeObject*>cls, name, member)
            plain_functions[member] = cls.__name__, name
        elif (public := public_member(member, cls.__name__, name)) is not None:
            # On the public class itself, since several classes may share the mixin.
            define_member(<PyTypeObject*>cls, name, public)
    with call_hooks_lock:
        if call_hooks.any_set:
            switch_plain_functions(True)


cdef dict own_public_members(cls, set classes):
    """Those of a class and its mixins, less those that it inherits from another public class."""
    inherited = {base for parent in cls.__mro__[1:] if parent in classes for base in parent.__mro__}
    cdef dict members = {}
    cdef str name
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            if base in inherited:
                members.pop(name, None)
            elif name[0] != "_" or name == "__await__":
                members[name] = member
    return members


cdef public_member(member, str owner, str name):
    """What takes a member's place in its class. None for data, such as a compiled field."""
    kind = type(member)
    if kind is classmethod or kind is staticmethod:
        return kind(PublicCall(member.__func__, owner, name))
    if kind is ClassMethodDescriptorType:
        return classmethod(PublicCall(member, owner, name))
    if kind is property:
        getter, setter = member.fget, member.fset
        return property(
            getter and PublicCall(getter, owner, name, True),
            setter and PublicCall(setter, owner, name, True),
            member.fdel,
            member.__doc__,
        )
    return PublicCall(member, owner, name) if is_routine(member) else None


cdef bint is_routine(value) except -1:
    """A function or method, in Python or compiled. An `Op` is callable too, but has no name."""
    return callable(value) and not isinstance(value, type) and hasattr(value, "__qualname__")


cdef define_await(cls, compiled_method):
    global await_call, await_implementation
    assert await_call is None, "only one public class may have a compiled __await__"
    await_implementation = await_slot(<PyTypeObject*>compiled_method.__objclass__)
    await_call = PublicCall(compiled_method, cls.__name__, "__await__")
    define_member(<PyTypeObject*>cls, "__await__", await_call)
    classes = [cls]
    while classes:
        cls = classes.pop()
        if cls.__await__ is await_call:
            set_await_slot(<PyTypeObject*>cls, enter_await)
            classes += cls.__subclasses__()
