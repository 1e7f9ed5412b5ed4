"""The one extension module: the C core's binding, and the calls that must be quick.

The included files share this namespace and these imports. Their top-level statements run in the
order below, and a base class or an enum must come before its uses. Nothing that is imported here
may import this module: `mpiaio.callbacks` holds the calls to code that does.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDED, PyBUF_STRIDES, PyBuffer_FillInfo, PyBuffer_IsContiguous, PyBuffer_Release,
    PyObject_CheckBuffer, PyObject_GetBuffer
)
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.contextvars cimport PyContext_CopyCurrent, PyContext_Enter, PyContext_Exit
from cpython.dict cimport PyDict_GetItem
from cpython.exc cimport PyErr_CheckSignals, PyErr_SetFromErrno
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF, Py_XINCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsUTF8
from cpython.version cimport PY_VERSION_HEX
from libc.errno cimport EINTR, errno
from libc.stdint cimport (
    INT64_MAX, INT64_MIN, int32_t, int64_t, intptr_t, uint32_t, uint64_t, uintptr_t
)
from libc.stdio cimport fflush
from libc.stdlib cimport atoi, exit
from libc.string cimport memcmp, memcpy, memset, strcmp, strcpy, strncmp
from posix.fcntl cimport F_GETFL, O_ACCMODE, O_RDONLY, fcntl
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.stat cimport S_ISFIFO, fstat, struct_stat
from posix.time cimport CLOCK_MONOTONIC, clock_getres, clock_gettime, timespec
from posix.types cimport pid_t
from posix.unistd cimport close, getpid, read

from mpiaio.core cimport api as core
from mpiaio.libmpi cimport direct
from mpiaio.core.api cimport (
    FORTRAN_ORDER, FROM_COMPILED_CODE, ORDERS, Kernel, clash, contents_of, elements_clash,
    is_mislabelled, orders_clash, with_order
)

import contextvars
import gc
import itertools
import operator
import os
import sys
import threading
from _thread import RLock
from collections import Counter, deque
from functools import partial
from pickle import Pickler, loads
from types import BuiltinFunctionType, ClassMethodDescriptorType, FunctionType
from typing import Generic, TypeVar
from warnings import warn
from weakref import ref

from mpiaio import constants, errors, pickle_formats
from mpiaio.callbacks import callbacks
from mpiaio.constants import PREDEFINED_HANDLES
from mpiaio.datatypes import serializer
from mpiaio.engine.interrupts import InterruptWatch
from mpiaio.objects import forwarding
from mpiaio.objects.integers import IntegerHandles
from mpiaio.options import rc


cdef extern from "Python.h":
    void* PyEval_GetFrame()
    unsigned long PyThread_get_thread_ident()  # cpython.pythread declares it as signed

cdef extern from "<unistd.h>":
    long syscall(long number, ...)

cdef extern from "<sys/eventfd.h>" nogil:
    enum: EFD_CLOEXEC, EFD_NONBLOCK
    int eventfd(unsigned int, int)
    int eventfd_read(int, uint64_t*)
    int eventfd_write(int, uint64_t)


include "objects/handle_table.pxi"
include "objects/public_calls.pxi"

include "datatypes/typerep.pxi"
include "datatypes/type_state.pxi"
include "datatypes/type_constructors.pxi"
include "datatypes/device.pxi"
include "datatypes/buffer_descriptor.pxi"
include "datatypes/pointers.pxi"
include "datatypes/kernels.pxi"
include "datatypes/raw_buffers.pxi"
include "datatypes/dlpack.pxi"
include "datatypes/parsing.pxi"
include "datatypes/payloads.pxi"

include "transport/tls.pxi"
include "transport/link.pxi"
include "transport/ofi.pxi"

include "engine/errors.pxi"
include "engine/operation.pxi"
include "engine/dispatch.pxi"
include "engine/coroutines.pxi"
include "engine/id_mixing.pxi"
include "engine/progress.pxi"
include "engine/queues.pxi"
include "engine/peer.pxi"
include "engine/messages.pxi"
include "engine/context.pxi"
include "engine/one_sided.pxi"
include "engine/native_thread.pxi"

include "runtime/exit_status.pxi"

include "requests/callers.pxi"
include "requests/base_status.pxi"
include "requests/loop_driver.pxi"
include "requests/state.pxi"
include "requests/wait_set.pxi"
include "requests/combinators.pxi"
include "requests/relays.pxi"
include "requests/future.pxi"
include "requests/request.pxi"

include "collectives/caller.pxi"
include "collectives/slots.pxi"
include "collectives/schedule.pxi"
include "collectives/run.pxi"
include "collectives/operands.pxi"
include "collectives/arguments.pxi"
include "collectives/object_arguments.pxi"

include "comm/group_state.pxi"
include "comm/grid.pxi"

include "file/fifo.pxi"
include "file/jobs.pxi"
include "file/brief_access.pxi"
include "file/syscalls.pxi"

include "rma/mapping.pxi"
include "rma/epochs.pxi"
include "rma/origin.pxi"

include "environment/clock.pxi"

include "libmpi/words.pxi"
include "libmpi/entry.pxi"
include "libmpi/direct.pxi"
include "dropin/capsules.pxi"
