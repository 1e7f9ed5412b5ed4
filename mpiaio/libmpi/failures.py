"""Turning an exception into an error code, by way of the error handler."""

import os
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from mpiaio import MPI, errors
from mpiaio._binding import flush_compiled_output
from mpiaio.objects.errhandler import Errhandling, owner_of
from mpiaio.runtime import process

_CLASSES = (
    (MemoryError, errors.ERR_NO_MEM),
    (BufferError, errors.ERR_BUFFER),
    ((ValueError, TypeError, OverflowError, LookupError), errors.ERR_ARG),
    (Exception, errors.ERR_OTHER),
)


class _Latest(threading.local):
    code = errors.SUCCESS
    text = ""


_latest = _Latest()


def null_pointer(name: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_ARG, f"{name} is a null pointer")


def describe(code: int) -> str:
    """A code is only a class, so the text of this thread's latest error is kept for it."""
    return _latest.text if code and code == _latest.code else MPI.Get_error_string(code)


def report(text: str) -> None:
    flush_compiled_output()
    os.write(2, os.fsencode(f"mpiaio: {text}\n"))


def abort(code: int) -> NoReturn:
    flush_compiled_output()
    MPI.COMM_WORLD.Abort(code)


def _end_job(name: str, site: int, cause: str, status: int) -> NoReturn:
    from mpiaio.diagnosis.sites import CompiledSite

    where = f" at {CompiledSite.of(site).in_source()}" if site else ""
    rank = f" on rank {process.job().rank}" if process.is_initialized() else ""
    report(f"{name}{where} failed{rank}: {cause}")
    process.abort(status)


def _run_handler(owner: Errhandling[Any], error: errors.MPIError, name: str, site: int) -> None:
    handler = owner._state.errhandler
    if handler is not None and handler.function is None:
        _end_job(name, site, str(error), error.error_class)
    owner._run_errhandler(error)


def call_handler(owner: Errhandling[Any], code: int) -> None:
    owner._errhandler_holder()
    _run_handler(owner, errors.MPIError(code), "a call", 0)


def _owner_of(error: errors.MPIError, arguments: Sequence[object]) -> Errhandling[Any]:
    """An error of no object goes to `COMM_SELF`. Before MPI 4 it went to `COMM_WORLD`, which is
    where programs still set their handler, so it does while `COMM_SELF` has its first one."""
    owner = owner_of(error, tuple(arguments))
    if owner is None or owner is MPI.COMM_SELF:
        has_first = MPI.COMM_SELF._state.errhandler is MPI.ERRORS_ARE_FATAL._state
        return MPI.COMM_WORLD if has_first else MPI.COMM_SELF
    return owner  # type: ignore[no-any-return]


def code_for(error: BaseException, name: str, site: int, arguments: Sequence[object]) -> int:
    """Run the handler of the first of the arguments that has one."""
    if not isinstance(error, Exception):
        # No exception can pass through C, and the call's operation may still use its buffers.
        _end_job(name, site, f"it was interrupted by {type(error).__name__}", 130)
    if not isinstance(error, errors.MPIError):
        error_class = next(code for kinds, code in _CLASSES if isinstance(error, kinds))
        error = errors.MPIError(error_class, str(error) or repr(error))
    _latest.code, _latest.text = int(error), str(error)
    if not error.handled:
        error.handled = True
        _run_handler(_owner_of(error, arguments), error, name, site)
    return int(error)
