"""Quiescence detection: whether only a message could move this rank. In doubt, the answer is no."""

import os
import signal
from collections.abc import Collection
from typing import Any
from weakref import ref

from mpiaio._binding import (
    Exchange,
    Operation,
    Peer,
    Receive,
    ScheduleRun,
    Send,
    WaitSet,
    poll,
    sleeping,
)
from mpiaio.engine import control_thread
from mpiaio.requests import local_quiescence
from mpiaio.requests.persistent import Partitioned
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_link
from mpiaiod import deadlock

# A handler for one of these is there to end the job, unless a timer or a child sends the signal.
_HARMLESS_SIGNALS = {
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGPIPE),
    *(signal.SIGWINCH, signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF),
}
_MESSAGES = {Receive, Send}
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)

_last_waits: dict[int, "ref[Operation[Any]]"] = {}
_last_times: list[dict[int, int]] = []
_changes = 0


def parts_of(operation: Operation[Any]) -> list[Operation[Any]]:
    """The pending operations that a wait comes down to."""
    if operation.done:
        return []
    if isinstance(operation, WaitSet):
        members = operation.operations
    elif isinstance(operation, Exchange):
        members = [operation.receive, operation.send]
    elif (awaited := getattr(operation, "awaited", None)) is not None:
        members = [awaited]
    else:
        return [operation]
    return [part for member in members for part in parts_of(member)]


def _needs_message(operation: Operation[Any]) -> bool:
    known = isinstance(operation, Receive | Send | ScheduleRun | Partitioned)
    return known or getattr(operation, "needs_message", False)


def _is_stuck(waited: Operation[Any]) -> bool:
    """Whether only a message can end a wait.

    This runs each second, even for a busy wait on millions of requests, so cheap tests come first.
    """
    if waited.done or not waited.sleepers:  # it runs a signal handler or a user's reduction
        return False
    members = waited.operations if isinstance(waited, WaitSet) else [waited]
    pending = [member for member in members if not member.done]
    others = [member for member in pending if type(member) not in _MESSAGES]
    parts = [part for member in others for part in parts_of(member)]
    return (len(others) < len(pending) or bool(parts)) and all(map(_needs_message, parts))


def _other_threads_times(waiting: Collection[int]) -> list[dict[int, int]] | None:
    """Processor times of the Python and C threads outside MPI, or None unless all are parked."""
    frames = local_quiescence.program_frames()
    parked = frames.keys() - waiting
    if not all(local_quiescence.is_parked(frames[each], count_events=True) for each in parked):
        return None
    if (times := local_quiescence.parked_times(parked)) is None:
        return None
    in_c = local_quiescence.native_times(frames)
    return None if in_c is None else [times, in_c]


def _has_child() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _signal_is_expected() -> bool:
    if any(signal.getitimer(timer)[0] for timer in _TIMERS):
        return True
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    handled = {n for n, h in handlers.items() if callable(h) and h != signal.default_int_handler}
    return bool(handled) and (not handled <= _HARMLESS_SIGNALS or _has_child())


def _nothing_in_transit(peer: Peer) -> bool:
    if peer.gone:
        return True
    if peer.job != process.job().id or (peer.has_unsent and not peer.links):
        return False
    return not any(link.in_transit() for link in peer.links)


def progress_counter() -> list[int] | None:
    """A value that changes whenever this rank acts, or None unless the rank is quiescent.

    `mpiaiod.deadlock` compares it from round to round. It is called on the control thread.
    """
    global _last_waits, _last_times, _changes
    waits = dict(sleeping)
    if os.environ.get(deadlock.SETTING) == "0" or not all(map(_is_stuck, waits.values())):
        return None
    if (times := _other_threads_times(waits)) is None:
        return None
    if poll() or _signal_is_expected():
        return None
    if control_thread.has_pending_work() or daemon_link.awaits_answer():
        return None
    peers = process.connections().address_vector.known()
    if not all(map(_nothing_in_transit, peers)):
        return None
    if times != _last_times or waits != {thread: last() for thread, last in _last_waits.items()}:
        _last_times = times
        _last_waits = {thread: ref(operation) for thread, operation in waits.items()}
        _changes += 1
    frames = sum(peer.frames_received for peer in peers)
    return [_changes, frames, sum(len(p.links) for p in peers), sum(p.gone for p in peers)]
