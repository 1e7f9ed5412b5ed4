"""The start and the end of MPI, for compiled callers."""

import functools
import gc
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType

from mpiaio import MPI, errors
from mpiaio.comm.dynamic import methods
from mpiaio.libmpi import datatypes, failures
from mpiaio.runtime import process

_CODE = (ModuleType, type, FunctionType, BuiltinFunctionType)


@functools.cache
def prepare() -> None:
    datatypes.prepare()
    process.before_finalize(_end_libraries)
    if not MPI.Is_initialized():
        _make_errors_fatal(MPI.COMM_WORLD, MPI.COMM_SELF)


def _make_errors_fatal(*comms: MPI.Comm) -> None:
    for comm in filter(None, comms):
        comm._state.errhandler = MPI.ERRORS_ARE_FATAL._state


def init(required: int = MPI.THREAD_SINGLE) -> int:
    provided = MPI.Init_thread(required)
    _make_errors_fatal(MPI.COMM_WORLD, MPI.COMM_SELF, methods.parent_comm())
    return provided


def _drop_main_objects() -> None:
    """The newest first, which is the same order on all ranks. Destructors keep their code."""
    namespace = vars(sys.modules["__main__"])
    for name in reversed([*namespace]):
        if not (name.startswith("__") or isinstance(namespace.get(name), _CODE)):
            namespace.pop(name, None)
    gc.collect()


def _end_libraries(at_exit: bool) -> None:
    """Libraries count on mpi4py's order: destructors, their own ends, and then `MPI_Finalize`.

    That is after the interpreter's end, whereas mpiaio needs the interpreter. So those steps are
    taken here instead. HDF5 ends when `MPI_Finalize` deletes an attribute.
    """
    if process.has_failed():
        return
    if at_exit:
        _drop_main_objects()
    if (petsc := sys.modules.get("petsc4py.PETSc")) is not None:
        petsc._finalize()
    MPI.COMM_SELF._delete_attributes()


def at_exit(_site: int) -> int:
    """A compiled program is exiting with status 0. Its interpreter is never shut down."""
    try:
        process.finalize(at_exit=True)
    except errors.MPIError as error:
        failures.report(f"at exit: {error}")
        return error.error_class
    return MPI.SUCCESS
