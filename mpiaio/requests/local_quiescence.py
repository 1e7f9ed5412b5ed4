"""Whether any thread or task of this process could still act, apart from what it waits for.

A receive from ANY_SOURCE is *stranded* when no other member of its context can send any more. It
fails once this process is quiescent too. The answers err on the side of "it could", which only ever
means that a wait goes on. Deadlock detection (`diagnosis/quiescence.py`) judges threads with the
same functions.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable
from types import FrameType
from typing import Any

from mpiaio import errors
from mpiaio._binding import (
    Exchange,
    Operation,
    Receive,
    WaitSet,
    compiled_threads,
    drivers,
    fail_stranded,
    has_compiled_callers,
    largest_stranded_group,
    progress_thread_id,
    sleeping,
)
from mpiaio.engine import control_thread
from mpiaio.engine.control_thread import THREAD_PREFIX
from mpiaio.requests import tasks
from mpiaio.runtime import process

LOOK_SECONDS = 0.2
LOOK_SHARE = 0.05  # of the processor's time, at most, however many tasks there are

_FUTEX_CALL = {"x86_64": 202, "aarch64": 98}.get(os.uname().machine)
_SYSTEM_CALL_WORDS = 9  # its number, six arguments, and two registers
_FUTEX_PRIVATE = 128  # no other process can wake it

_parked_seen: tuple[dict[int, int], float] = {}, 0.0  # their processor times, and since when


def library_threads() -> set[int | None]:
    return {t.ident for t in threading.enumerate() if t.name.startswith(THREAD_PREFIX)}


def program_frames() -> dict[int, FrameType]:
    """The innermost frame of each thread that is not the library's own."""
    ours = library_threads()
    return {ident: frame for ident, frame in sys._current_frames().items() if ident not in ours}


def is_parked(frame: FrameType, count_events: bool = False) -> bool:
    """Is it joining a thread without a time limit, or an idle worker of a thread pool?

    A signal handler or the library can end a wait for an event, a queue or a future too. So only a
    caller that has ruled those out may `count_events`.
    """
    place = frame.f_globals.get("__name__"), frame.f_code.co_name
    if place == ("threading", "wait"):
        return count_events and frame.f_locals.get("timeout") is None
    if place in (("threading", "join"), ("threading", "_wait_for_tstate_lock")):
        return frame.f_locals.get("timeout") in (None, -1)
    return place in (("threading", "_shutdown"), ("concurrent.futures.thread", "_worker"))


def processor_time(task: int) -> int:
    """Of a thread, by its native id. Raises OSError if it has ended."""
    # The id that pthread_getcpuclockid computes. That function crashes if the thread has ended.
    return time.clock_gettime_ns(~task << 3 | 6)


def native_ids() -> dict[int | None, int | None]:
    """Of the threads that `threading` knows, and those that have called libmpi, by ident."""
    ids: dict[int | None, int | None] = dict(compiled_threads.copy().items())
    ids |= {thread.ident: thread.native_id for thread in threading.enumerate()}
    return ids | {threading.main_thread().ident: os.getpid()}  # a fork leaves its id stale


def parked_times(parked: Iterable[int]) -> dict[int, int] | None:
    """The processor times of threads that seem parked, by ident. None if one has just ended.

    Their frames alone prove nothing: a woken thread seems to wait until it has the GIL again. Only
    times that stay the same show that they are parked.
    """
    ids = native_ids()
    try:
        return {each: processor_time(task) if (task := ids.get(each)) else -1 for each in parked}
    except OSError:
        return None


def system_call_of(task: int) -> list[int]:
    """The number and arguments of the call in which a thread sleeps. Empty if it is in none.

    Raises OSError if the kernel does not tell.
    """
    with open(f"/proc/self/task/{task}/syscall") as file:
        words = file.read().split()
    return [int(word, 0) for word in words] if len(words) == _SYSTEM_CALL_WORDS else []


def _native_thread_is_parked(task: int) -> bool:
    """Whether a thread waits on a private futex with no time limit, as an idle BLAS worker does.

    A thread that sleeps or reads may wake by itself, and call back into Python. The kernel's own
    threads for io_uring, which uvloop uses, never run the program's code, and so count as parked.
    """
    try:
        with open(f"/proc/self/task/{task}/comm", "rb") as name:
            if name.read().startswith(b"iou-"):
                return True
        call = system_call_of(task)
    except OSError:  # the kernel does not tell, as under gVisor
        return False
    return call[:1] == [_FUTEX_CALL] and bool(call[2] & _FUTEX_PRIVATE) and not call[4]


def native_times(in_python: Iterable[int]) -> dict[int, int] | None:
    """The processor times of all other threads of the program. None unless they are all parked."""
    known = [*map(native_ids().get, {*in_python, *library_threads()})]
    known += process.job().foreign_threads
    try:
        in_c = set(map(int, os.listdir("/proc/self/task"))) - {*known, progress_thread_id()}
        if not all(map(_native_thread_is_parked, in_c)):
            return None
        return {task: processor_time(task) for task in in_c}
    except OSError:  # such as from a thread that has just ended
        return None


def _stay_parked(parked: list[int], in_c: dict[int, int]) -> bool:
    """Whether these threads have used no processor time for `LOOK_SECONDS`."""
    global _parked_seen
    if (times := parked_times(parked)) is None:
        return False
    times |= in_c
    if times != _parked_seen[0]:
        _parked_seen = times, time.monotonic()
    return not times or time.monotonic() - _parked_seen[1] >= LOOK_SECONDS


def _is_stranded(operation: Operation[Any]) -> bool:
    """Whether a wait cannot end unless a stranded receive does."""
    if operation.done:
        return False
    if isinstance(operation, Exchange):
        return _is_stranded(operation.receive)
    if isinstance(operation, WaitSet):
        stranded = sum(_is_stranded(member) for member in operation.operations)
        return len(operation.operations) - stranded < operation.needed
    return isinstance(operation, Receive) and operation.is_stranded


def _tasks_are_stranded(thread: int) -> bool:
    for loop, driver in list(drivers.items()):
        if driver.thread == thread and loop.is_running():
            verdicts = list(map(_task_verdict, sys.modules["asyncio"].all_tasks(loop)))
            return True in verdicts and False not in verdicts
    return False


def _task_verdict(task: Any) -> bool | None:
    """True if it is stranded, False if it may act, None if that depends on the other tasks."""
    futures = tasks.awaited_by(task)
    operations = [tasks.operation_of(each) for each in futures if not hasattr(each, "get_coro")]
    if futures and all(each is not None and _is_stranded(each) for each in operations):
        return bool(operations) or None
    return False


def _nobody_can_send(alone: bool) -> bool:
    """Whether every thread of the program waits for a stranded receive, or for another thread.

    If the group never had another rank (`alone`), a waiting task does not count, since a timeout
    may be about to cancel it.
    """
    somebody_waits, parked = False, []
    frames = program_frames()
    # A thread with no frame can send only through libmpi.
    if (in_c := native_times(frames) if has_compiled_callers() else {}) is None:
        return False
    for thread, frame in frames.items():
        if operation := sleeping.get(thread):
            if not _is_stranded(operation):
                return False
        elif is_parked(frame):
            parked.append(thread)
            continue
        elif alone or not _tasks_are_stranded(thread):
            return False
        somebody_waits = True
    return somebody_waits and _stay_parked(parked, in_c)


def watch_stranded_receives() -> None:
    """Fail the receives from ANY_SOURCE that only this process could send to, once it cannot.

    It runs on the control thread. Threads and tasks end without telling, so it keeps looking.
    """
    if not control_thread.is_scheduled(_look_at_stranded):
        _look_at_stranded()


def _look_at_stranded() -> None:
    began = time.thread_time()
    if not (size := largest_stranded_group()):
        return
    if _nobody_can_send(alone=size == 1):
        cause = "deadlock: there is no other rank" if size == 1 else "all other ranks have finished"
        detail = f"waiting for ANY_SOURCE: {cause}, and no thread or task of this one can send"
        fail_stranded(errors.MPIError(errors.ERR_PROC_FAILED, detail))
    delay = max(LOOK_SECONDS, (time.thread_time() - began) / LOOK_SHARE)
    control_thread.call_later(delay, _look_at_stranded, routine=True)
