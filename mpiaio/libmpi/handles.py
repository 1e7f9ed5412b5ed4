"""The objects that compiled callers get: their error handlers, and how long their handles last."""

from collections import Counter
from threading import Lock
from typing import Any, TypeVar

from mpiaio import MPI, errors
from mpiaio.objects.errhandler import Errhandling

_T = TypeVar("_T", bound=Errhandling[Any])

# By handle, how often the program has been given an error handler, and has not freed it.
_errhandlers: Counter[int] = Counter()
_counting = Lock()


def check_intra(comm: MPI.Comm) -> None:
    if comm.is_inter:
        raise errors.MPIError(errors.ERR_COMM, "this call needs an intracommunicator")


def with_handler_of(parent: Errhandling[Any], new: _T) -> _T:
    """The standard's rule, whatever `rc.errors` says."""
    if new:
        new._state.errhandler = parent._state.errhandler
    return new


def with_first_handler(new: _T) -> _T:
    if isinstance(new, MPI.File):
        return with_handler_of(MPI.FILE_NULL, new)
    new._state.errhandler = MPI.ERRORS_ARE_FATAL._state
    return new


def count_errhandler(errhandler: MPI.Errhandler) -> int:
    with _counting:
        handle = errhandler.handle
        _errhandlers[handle] += 1
    return handle


def free_errhandler(errhandler: MPI.Errhandler) -> None:
    handle, state, is_predefined = (
        errhandler._handle,
        errhandler._state,
        errhandler._is_predefined(),
    )
    errhandler.Free()
    with _counting:
        _errhandlers[handle] -= 1
        if _errhandlers[handle] <= 0:
            del _errhandlers[handle]
            if not is_predefined:
                errhandler._integers.forget(state)
