"""The start and the end of a rank, and what a fork makes of it."""

import os
import sys
from _thread import get_native_id
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

from mpiaio import errors
from mpiaio._binding import (
    Peer,
    hooks,
    poll,
    progress_thread_id,
    start_engine,
    stop_engine,
    unread_mismatch,
)
from mpiaio.engine import control_thread
from mpiaio.objects.integers import IntegerHandles
from mpiaio.runtime import exit_order, settings
from mpiaio.runtime.address_vector import AddressVector
from mpiaio.runtime.bootstrap import exits
from mpiaio.runtime.bootstrap.discover import discover
from mpiaio.runtime.bootstrap.job import Job
from mpiaio.runtime.bootstrap.unmanaged import SingletonJob
from mpiaio.runtime.connections import Connections
from mpiaiod import processors

SPIN_SECONDS = 10e-6
MOST_LINKS_IN_ADVANCE = 64

_connections: Connections | None = None
_finalized = False
_failed = False
_abort_status = 0
_last_error: errors.MPIError | None = None
_world_callbacks: list[Callable[[], object]] = []
_finalize_callbacks: list[Callable[[], object]] = []
_first_callbacks: list[Callable[[bool], object]] = []
_releases: list[Callable[[], object]] = []


def is_initialized() -> bool:
    return _connections is not None


def is_finalized() -> bool:
    return _finalized


def has_failed() -> bool:
    return _failed


def connections() -> Connections:
    if _connections is None:
        raise errors.MPIError(errors.ERR_OTHER, "MPI is not initialized")
    return _connections


def job() -> Job:
    return connections().address_vector.job


def world_peers() -> tuple[Peer, ...]:
    return connections().address_vector.world


def own_peer() -> Peer:
    return connections().address_vector.own


def watch_peer(peer: Peer) -> None:
    """Make sure that this peer's end will be noticed, which it is only on a link."""
    if peer.needs_link:
        connections().dial(peer)


def on_world(callback: Callable[[], object]) -> None:
    """Call back once this process has its world, and again in each forked child."""
    _world_callbacks.append(callback)
    if is_initialized():
        callback()


def on_finalize(callback: Callable[[], object]) -> None:
    """Call back before the engine stops, the last first.

    In a rank that has failed, the callback must not wait for a peer's program.
    """
    _finalize_callbacks.append(callback)


def before_finalize(callback: Callable[[bool], object]) -> None:
    """Like `on_finalize`, but ahead of those, so it may make any MPI call. It gets `at_exit`."""
    _first_callbacks.append(callback)


def release_at_exit(release: Callable[[], object]) -> None:
    """Call `release` at exit, once MPI has ended. It drops what the program gave a module to keep.

    Python never destroys the library's modules, since compiled code refers to them. A function that
    one kept would keep the program's globals, and an open file among those would not be flushed.
    """
    _releases.append(release)


def raise_once_finalized(error: errors.MPIError) -> None:
    """For a callback of `on_finalize`: at exit, this makes the status 1."""
    global _last_error
    _last_error = error


def initialize() -> None:
    _join(discover())
    sys.excepthook = _reporting(sys.excepthook)
    exit_order.register(in_turn=_report_failed_exit, last=_finalize_at_exit)
    os.register_at_fork(after_in_child=_become_a_world_of_one)


def _join(job: Job) -> None:
    global _connections
    poll_seconds = settings.poll_seconds()
    start_engine(poll_seconds, 0 if _is_crowded(job) else min(SPIN_SECONDS, poll_seconds))
    address_vector = AddressVector(job)
    _connections = Connections(address_vector)
    if job.size > 1 or address_vector.parents:
        _connections.listen()
    job.exchange(address_vector.packed_own_card())
    control_thread.start()
    if job.continues:
        control_thread.call_soon(_prepare_for_deaths)
    job.watch_ranks(_link_to)
    for callback in _world_callbacks:
        callback()


def _link_to(rank: int) -> bool:
    watch_peer(peer := world_peers()[rank])
    return not peer.needs_link


def _prepare_for_deaths() -> None:
    """On the control thread."""
    job().name_threads([get_native_id(), progress_thread_id()])
    # Each survivor sends notices to all others, and a new link needs the GIL of both its ends.
    if job().size <= MOST_LINKS_IN_ADVANCE:
        for peer in world_peers()[job().rank + 1 :]:
            watch_peer(peer)


def _is_crowded(job: Job) -> bool:
    # A rank that is bound to one core says nothing of the cores that the others have.
    is_bound = len(os.sched_getaffinity(0)) == 1
    return job.local_size > processors.count(whole_node=is_bound)


def finalize(at_exit: bool = False) -> None:
    if _finalized or _connections is None:
        return
    try:
        while _first_callbacks:
            _first_callbacks.pop()(at_exit)
    finally:
        if not _finalized:  # a library that began MPI has ended it too
            _leave_job(at_exit)


def _leave_job(at_exit: bool) -> None:
    global _finalized
    assert _connections is not None
    try:
        while _finalize_callbacks:
            _finalize_callbacks.pop()()
    finally:
        _finalized = IntegerHandles._finalized = True
        if not _failed:
            job().announce_end()
            _connections.hand_over()
            poll()  # of two ranks, the later to get here has the other's last messages
            job().finalize(at_exit)
        control_thread.stop()
        stop_engine()
        _connections.close()
    if not _failed and (mismatch := unread_mismatch()) is not None:
        raise mismatch
    if not _failed and _last_error is not None:
        raise _last_error


def set_abort_status(status: int) -> None:
    """Abort the job with this status at exit, unless it is 0."""
    global _abort_status
    _abort_status = status


def abort(code: int) -> NoReturn:
    if _connections is not None and not _finalized:
        job().abort(code)
    exits.exit_now(code)


_Hook = Callable[[type[BaseException], BaseException, TracebackType | None], object]


def _reporting(previous: _Hook) -> _Hook:
    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        previous(kind, error, trace)
        if getattr(sys, "last_value", None) is error:  # else the program called the hook itself
            _fail(error)

    return hook


def _fail(error: BaseException) -> None:
    """Tell the launcher now: the exit may wait for threads that wait for peers."""
    global _failed
    if _failed or _finalized or hasattr(sys, "ps1") or sys.flags.inspect:
        return
    _failed = True
    exits.flush_output()
    if not (isinstance(error, KeyboardInterrupt) and job().supervised):
        job().report_failure()


def _report_failed_exit() -> None:
    """Report a failure early in the exit: other callbacks may wait for peers that wait for it."""
    if _abort_status:
        abort(_abort_status)
    # The program may have replaced the hook. Shells and test runners set these for errors that
    # they catch, but then the traceback begins in their frames, not in the outermost one.
    trace = getattr(sys, "last_traceback", None)
    if trace is not None and trace.tb_frame.f_back is None and _is_outermost(trace):
        _fail(sys.last_value or BaseException())


def _finalize_at_exit() -> None:
    _report_failed_exit()  # a later callback may have set the abort status
    try:
        finalize(at_exit=True)
    except errors.MPIError as error:
        from mpiaio._binding import fail_after_shutdown

        print(f"mpiaio: at exit: {error}", file=sys.stderr)
        fail_after_shutdown()
    finally:
        hooks.clear()  # destructors may outlast the modules that the hooks rely on
        for release in _releases:
            release()


def _is_outermost(trace: TracebackType) -> bool:
    code = trace.tb_frame.f_code
    return code.co_name == "_run_module_as_main" or (
        code.co_name == "<module>" and trace.tb_frame.f_globals.get("__name__") == "__main__"
    )


def _become_a_world_of_one() -> None:
    global _failed, _abort_status
    if _finalized or _connections is None:
        return
    _failed, _abort_status = False, 0
    job().disown()
    _connections.close()
    _join(SingletonJob())
