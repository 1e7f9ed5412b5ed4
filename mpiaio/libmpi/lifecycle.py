"""The start and the end of MPI, for compiled callers."""

import functools
import sys

from mpiaio import MPI, errors
from mpiaio.comm.dynamic import methods
from mpiaio.libmpi import datatypes, failures
from mpiaio.runtime import process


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


def _end_libraries() -> None:
    """mpi4py finalizes MPI after the interpreter has ended, and libraries count on the order.

    petsc4py ends PETSc at that time too, which is too late here. HDF5 closes its files when
    `MPI_Finalize` deletes an attribute, and a Python program need not call that.
    """
    if process.has_failed():
        return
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
