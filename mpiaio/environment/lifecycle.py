"""`Init` and `Finalize`. The runtime under them also serves sessions, which can outlast both."""

import operator
import sys
from _thread import RLock, get_ident

from mpiaio import errors
from mpiaio.comm.comm import COMM_SELF, COMM_WORLD, open_predefined
from mpiaio.constants import THREAD_MULTIPLE, THREAD_SINGLE
from mpiaio.objects import errhandler
from mpiaio.objects.info import INFO_ENV, describe_command
from mpiaio.options import rc
from mpiaio.runtime import process

_main_thread: int | None = None  # the one that initialized
_finalized = False
_sessions: set[object] = set()
_starting_or_stopping = RLock()  # any threads may open and close sessions at once


def _misuse(detail: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_OTHER, detail)


def _start_runtime() -> None:
    with _starting_or_stopping:
        if process.is_finalized():
            raise _misuse("MPI was finalized, and cannot start again")
        if not process.is_initialized():
            process.initialize()


def _enter_world() -> None:
    open_predefined()
    INFO_ENV._state.update(describe_command(sys.argv), maxprocs=str(process.job().size))


def _initialize() -> None:
    global _main_thread
    if _main_thread is not None:
        raise _misuse("MPI was initialized already; importing MPI does that unless rc says not to")
    _start_runtime()
    _main_thread = get_ident()


def _option(name: str, allowed: tuple[object, ...]) -> object:
    """An option's value, or, with a warning, the first allowed one."""
    value = getattr(rc, name)
    if value in allowed:
        return value
    import warnings

    warnings.warn(f"rc.{name} is {value!r}, not one of {allowed}", RuntimeWarning, stacklevel=2)
    return allowed[0]


def start_as_configured() -> None:
    """What importing `MPI` does."""
    errhandler.set_policy(str(_option("errors", (*errhandler.POLICIES,))))
    process.on_world(_enter_world)
    initialize_as_configured()


def initialize_as_configured() -> None:
    if _option("initialize", (True, False, "yes", "no")) in (True, "yes"):
        _initialize()


def open_session(session: object) -> None:
    with _starting_or_stopping:
        _start_runtime()
        _sessions.add(session)


def close_session(session: object) -> None:
    _sessions.discard(session)
    _stop_runtime_if_unused()


def _stop_runtime_if_unused() -> None:
    # Before `Finalize` it stays, for a later session or `Init`; the exit then stops it.
    with _starting_or_stopping:
        if _finalized and not _sessions:
            process.finalize()


def Init() -> None:
    """Join the job. Importing `MPI` does it, unless `rc.initialize` is false.

    Raises:
        Exception: `ERR_OTHER` if it was done before.
    """
    _initialize()


def Init_thread(required: int = THREAD_MULTIPLE) -> int:
    """Like `Init`. Returns `THREAD_MULTIPLE`, whatever level is required."""
    if not THREAD_SINGLE <= operator.index(required) <= THREAD_MULTIPLE:
        raise errors.MPIError(errors.ERR_ARG, f"{required} is not a thread level")
    _initialize()
    return THREAD_MULTIPLE


def Finalize() -> None:
    """Delete the attributes of `COMM_SELF`, and leave the job. A program's exit leaves it too.

    Raises:
        Exception: `ERR_OTHER` if MPI is not initialized, or was finalized.
    """
    global _finalized
    if _main_thread is None or _finalized:
        raise _misuse("MPI is not initialized, or was finalized already")
    predefined = COMM_SELF, COMM_WORLD
    for comm in predefined:
        comm._delete_attributes()
    _finalized = True
    try:
        _stop_runtime_if_unused()
    finally:
        for comm in predefined:
            comm._state.close()


def Is_initialized() -> bool:
    """Return whether MPI was initialized. It stays true after `Finalize`."""
    return _main_thread is not None


def Is_finalized() -> bool:
    """Return whether MPI was finalized."""
    return _finalized or process.is_finalized()


def Query_thread() -> int:
    """Return `THREAD_MULTIPLE`: any thread may make any call at any time."""
    return THREAD_MULTIPLE


def Is_thread_main() -> bool:
    """Return whether this thread initialized MPI."""
    return get_ident() == _main_thread
