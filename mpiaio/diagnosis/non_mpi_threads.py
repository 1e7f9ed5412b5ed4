"""Non-MPI threads: the program's threads that are not in an MPI wait, those of C code included."""

import os
import threading
from collections.abc import Collection
from types import FrameType

from mpiaio._binding import progress_thread_id
from mpiaio.engine import control_thread
from mpiaio.requests import local_quiescence

_FUTEX_CALL = {"x86_64": "202", "aarch64": "98"}.get(os.uname().machine)
_FUTEX_PRIVATE = 128  # no other process can wake it


def _python_thread_is_parked(frame: FrameType) -> bool:
    if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("threading", "wait"):
        return frame.f_locals.get("timeout") is None  # for an event, a queue or a future
    return local_quiescence.waits_for_another_thread(frame)


def _native_thread_is_parked(task: int) -> bool:
    """Whether a thread waits on a private futex with no time limit, as an idle BLAS worker does.

    A thread that sleeps or reads may wake by itself, and call back into Python.
    """
    try:
        with open(f"/proc/self/task/{task}/syscall") as file:
            number, *arguments = file.read().split()
    except (OSError, ValueError):
        return True  # the kernel does not tell, so only its processor time can
    if _FUTEX_CALL is None:
        return True
    if number != _FUTEX_CALL:
        return False
    _, kind, _, timeout = (int(argument, 16) for argument in arguments[:4])
    return bool(kind & _FUTEX_PRIVATE) and not timeout


def parked_times(waiting: Collection[int]) -> dict[int, int] | None:
    """Each one's processor time, or None unless all wait for another thread with no time limit.

    One look proves nothing: threads that hand work to each other all seem parked at the very
    moments when the GIL comes free. Only times that stay the same show that they are.
    """
    frames = local_quiescence.program_frames()
    if not all(ident in waiting or _python_thread_is_parked(f) for ident, f in frames.items()):
        return None
    threads = {thread.native_id: thread for thread in threading.enumerate()}
    threads.setdefault(os.getpid(), threading.main_thread())  # a fork leaves its id stale
    times = {}
    try:
        for task in map(int, os.listdir("/proc/self/task")):
            thread = threads.get(task)
            ident, name = (thread.ident, thread.name) if thread else (None, "")
            is_ours = name.startswith(control_thread.THREAD_PREFIX)
            if ident in waiting or is_ours or task == progress_thread_id():
                continue
            if ident not in frames and not _native_thread_is_parked(task):
                return None
            times[task] = local_quiescence.processor_time(task)
    except OSError:  # such as from a thread that has just ended
        return None
    return times
