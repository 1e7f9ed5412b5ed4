"""Reading and writing the memory of a C or Fortran program, and calling its functions."""

cdef extern from "<link.h>":
    struct link_map:
        uintptr_t l_addr
        const char* l_name

cdef extern from "<dlfcn.h>":
    ctypedef struct Dl_info:
        pass

    enum: RTLD_DL_LINKMAP
    int dladdr1(const void* address, Dl_info*, void** extra, int flags)
    void* dlsym(void* library, const char* name)
    void* RTLD_DEFAULT

cdef extern from "Python.h":
    str PyUnicode_DecodeFSDefault(const char*)
    bytes PyUnicode_EncodeFSDefault(str)

# Integers and pointers travel alike on x86-64 and AArch64, and a callee ignores surplus ones.
ctypedef int (*CompiledFunction)(
    int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t
) noexcept nogil

cdef enum:
    STATUS_IGNORE = 1
    STATUS_BYTES_BEFORE_ERROR = 16


def load(intptr_t address, int width):
    return integer_at(address, width, 0)


def load_array(intptr_t address, int width, Py_ssize_t count):
    cdef Py_ssize_t index
    if count < 0:
        raise errors.MPIError(errors.ERR_COUNT, f"the length {count} of an array is negative")
    return [integer_at(address, width, index) for index in range(count)]


cpdef store(intptr_t address, int width, value):
    if value is None:
        return
    if address == 0:
        raise errors.MPIError(errors.ERR_ARG, "an argument is a null pointer")
    cdef int64_t number = value
    if width == 8:
        (<int64_t*>address)[0] = number
    else:
        (<int32_t*>address)[0] = number if number == <int32_t>number else constants.UNDEFINED


def store_array(intptr_t address, int width, values, Py_ssize_t room):
    cdef Py_ssize_t index
    for index in range(0 if values is None else min(len(values), room)):
        store(address and address + index * width, width, values[index])


def load_text(intptr_t address):
    if address == 0:
        raise errors.MPIError(errors.ERR_ARG, "a string is a null pointer")
    return PyUnicode_DecodeFSDefault(<const char*>address)


def store_text(intptr_t address, str text, Py_ssize_t room):
    if text is None or room <= 0:
        return 0
    if address == 0:
        raise errors.MPIError(errors.ERR_ARG, "a string is a null pointer")
    cdef bytes encoded = PyUnicode_EncodeFSDefault(text)[: room - 1]
    memcpy(<char*>address, PyBytes_AS_STRING(encoded), len(encoded) + 1)
    return len(encoded)


cpdef BaseStatus load_status(intptr_t address, bint may_be_ignored=False):
    if address == STATUS_IGNORE and may_be_ignored:
        return None
    if address in (0, STATUS_IGNORE):
        raise errors.MPIError(errors.ERR_ARG, "the status is a null pointer or MPI_STATUS_IGNORE")
    cdef BaseStatus status = new_status()
    memcpy(&status._count_lo, <void*>address, STATUS_BYTES)
    return status


cpdef store_status(intptr_t address, BaseStatus status, bint with_error=False):
    if status is not None:
        # The calls that give one status leave its error field alone, except in an empty status.
        with_error |= status._source == EMPTY_STATUS_SOURCE and status._error == 0
        size = STATUS_BYTES if with_error else STATUS_BYTES_BEFORE_ERROR
        memcpy(<void*>address, &status._count_lo, size)


def load_statuses(intptr_t address, Py_ssize_t count):
    if address == STATUS_IGNORE:
        return None
    return [load_status(address and address + index * STATUS_BYTES) for index in range(count)]


def store_statuses(intptr_t address, list statuses):
    for index, status in enumerate(statuses or ()):
        store_status(address + index * STATUS_BYTES, status, True)


def object_of(cls, int64_t handle):
    cdef HandleTable table = <HandleTable?>cls._integers
    state = type_with_handle(handle) if table is type_handles else table.find(handle)
    return new_handle(cls, table, state)


def call_function(intptr_t address, *arguments):
    cdef int64_t[7] words = [0, 0, 0, 0, 0, 0, 0]
    cdef CompiledFunction function = <CompiledFunction>address
    cdef int result
    for index, argument in enumerate(arguments):
        words[index] = argument
    if direct.python_was_held():
        return function(words[0], words[1], words[2], words[3], words[4], words[5], words[6])
    with nogil:
        result = function(words[0], words[1], words[2], words[3], words[4], words[5], words[6])
    return result


def locate_code(intptr_t address):
    cdef Dl_info facts
    cdef link_map* loaded
    if not dladdr1(<void*>address, &facts, <void**>&loaded, RTLD_DL_LINKMAP):
        return "", address
    return PyUnicode_DecodeFSDefault(loaded.l_name), address - loaded.l_addr


def flush_compiled_output():
    cdef void* flush_units = dlsym(RTLD_DEFAULT, "_gfortran_flush_i4")  # with NULL, all of them
    with nogil:
        fflush(NULL)
        if flush_units != NULL:
            (<CompiledFunction>flush_units)(0, 0, 0, 0, 0, 0, 0)
