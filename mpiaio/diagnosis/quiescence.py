"""Quiescence detection: whether only a message could move this rank. In doubt, the answer is no."""

import os
import signal
import threading
import time
from collections.abc import Iterable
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
from mpiaio.diagnosis import loops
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
_IDLE_SHARE = 0.02  # of a processor, which leaves room for a heartbeat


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


def _only_messages_end(operations: Iterable[Operation[Any]]) -> bool:
    # This may run each second for millions of requests, so the cheap test comes first.
    others = (each for each in operations if type(each) not in _MESSAGES)
    return all(_needs_message(part) for each in others for part in parts_of(each))


def _is_stuck(waited: Operation[Any]) -> bool:
    """Whether only a message can end a blocking wait."""
    if waited.done or not waited.sleepers:  # it runs a signal handler or a user's reduction
        return False
    members = waited.operations if isinstance(waited, WaitSet) else [waited]
    pending = [member for member in members if not member.done]
    has_parts = any(type(member) in _MESSAGES or parts_of(member) for member in pending)
    return has_parts and _only_messages_end(pending)


def _has_child() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _is_programs_handler(handler: object) -> bool:
    """Whether the program installed it, unlike Python's and `asyncio.run`'s for Ctrl-C."""
    module = getattr(getattr(handler, "func", None), "__module__", None)
    is_default = handler == signal.default_int_handler or module == "asyncio.runners"
    return callable(handler) and not is_default


def _signal_is_expected(runs_loop: bool) -> bool:
    """Whether a signal may yet wake the rank.

    With a loop, any handler or child process counts: an async service often waits for SIGTERM, and
    uvloop hides its handler for SIGCHLD.
    """
    if any(signal.getitimer(timer)[0] for timer in _TIMERS):
        return True
    handled = {n for n in signal.valid_signals() if _is_programs_handler(signal.getsignal(n))}
    if runs_loop:
        return bool(handled) or _has_child()
    return bool(handled) and (not handled <= _HARMLESS_SIGNALS or _has_child())


def _nothing_in_transit(peer: Peer) -> bool:
    if peer.has_unsent and not peer.links:
        return False
    return not any(link.in_transit() for link in peer.links)


class _Threads:
    """What the program's Python threads are doing right now."""

    def __init__(self) -> None:
        self.frames = frames = local_quiescence.program_frames()
        self.waits = dict(sleeping)
        others = frames.keys() - self.waits.keys()
        parked = {
            each for each in others if local_quiescence.is_parked(frames[each], count_events=True)
        }
        found = {each: loops.loop_of(each, frames[each]) for each in others - parked}
        self.loops = {thread: loop for thread, loop in found.items() if loop is not None}
        self.outside = found.keys() - self.loops.keys()
        self.awaited = [each for loop in self.loops.values() for each in loops.awaited_on(loop)]
        self.wait_in_mpi = bool(self.waits or self.awaited)

    def times_if_stuck(self) -> list[dict[int, int]] | None:
        """The processor times of those outside blocking calls, if only a message can wake any."""
        if self.outside or _signal_is_expected(bool(self.loops)):
            return None
        if not all(loops.only_messages_wake(*each) for each in self.loops.items()):
            return None
        if not (all(map(_is_stuck, self.waits.values())) and _only_messages_end(self.awaited)):
            return None
        times = local_quiescence.parked_times(self.frames.keys() - self.waits.keys())
        in_c = local_quiescence.native_times(self.frames)
        return None if times is None or in_c is None else [times, in_c]


class _History:
    """Counts the looks at which the rank was found to have acted since the last one."""

    def __init__(self) -> None:
        self.busy_looks = self.changes = 0
        self._looked_at = self._spent = 0.0
        self._times: list[dict[int, int]] = []
        self._waits: dict[int, ref[Operation[Any]]] = {}

    def note_processor_time(self) -> None:
        now, spent = time.monotonic(), time.process_time() - time.thread_time()
        self.busy_looks += spent - self._spent > _IDLE_SHARE * (now - self._looked_at)
        self._looked_at, self._spent = now, spent

    def note_threads(self, times: list[dict[int, int]], waits: dict[int, Operation[Any]]) -> None:
        if times != self._times or waits != {each: last() for each, last in self._waits.items()}:
            self._times, self._waits = times, {each: ref(wait) for each, wait in waits.items()}
            self.changes += 1


_history = _History()


def mark() -> deadlock.Mark | None:
    """This rank's answer in a round of `mpiaiod.deadlock`. It is called on the control thread."""
    if os.environ.get(deadlock.SETTING) == "0":
        return None
    _history.note_processor_time()
    threads = _Threads()
    if threading.main_thread().ident in threads.outside:
        return None
    if not (threads.wait_in_mpi or threads.loops):
        return None
    times = threads.times_if_stuck()
    if times is None and not threads.wait_in_mpi:
        return None
    if poll() or control_thread.has_pending_work() or daemon_link.awaits_answer():
        return None
    peers = process.connections().address_vector.known()
    living = [peer for peer in peers if not peer.gone]
    if not all(map(_nothing_in_transit, living)):
        return None
    frames = sum(peer.frames_received for peer in peers)
    traffic = [frames, sum(len(peer.links) for peer in peers), len(peers) - len(living)]
    other_jobs = sorted({peer.job for peer in living} - {process.job().id})
    quiescent = None
    if times is not None and not other_jobs:
        _history.note_threads(times, threads.waits)
        quiescent = [_history.changes, *traffic]
    idle = [_history.busy_looks, *traffic]
    return deadlock.Mark(idle, quiescent, threads.wait_in_mpi, other_jobs)
