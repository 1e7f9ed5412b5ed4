"""Whether anything but a message could wake a thread that runs an event loop.

A loop's timers and descriptors are private, and uvloop's lie in C. So this asks the kernel: the
thread must sleep in epoll with no time limit, on only the loop's descriptors and the engine's.
"""

import gc
import os
import socket
from collections import Counter
from types import FrameType
from typing import Any

from mpiaio._binding import Operation, descriptors, drivers
from mpiaio.diagnosis import sites
from mpiaio.requests import local_quiescence

# epoll_wait and epoll_pwait, whose first argument is the set and whose fourth is the time limit.
_EPOLL_CALLS = {"x86_64": (232, 281), "aarch64": (22,)}.get(os.uname().machine, ())
_NO_TIME_LIMIT = 0xFFFFFFFF
# libuv does not tell its own: one to wake it, a pipe for signals, and a ring for file calls.
_OF_LIBUV = Counter(["anon_inode:[eventfd]", "pipe", "anon_inode:[io_uring]"])


def loop_of(thread: int, innermost: FrameType) -> Any:
    """The loop that a thread is running, or None if there is none or it cannot be found."""
    for frame in sites.outwards(innermost):
        match frame.f_globals.get("__name__"), frame.f_code.co_qualname:
            case "asyncio.base_events", "BaseEventLoop.run_forever":
                return frame.f_locals.get("self")
            case "asyncio.runners", "Runner.run":  # uvloop has no frame of its own
                return getattr(frame.f_locals.get("self"), "_loop", None)
    running = (loop for loop, each in list(drivers.items()) if each.thread == thread)
    return next((loop for loop in running if loop.is_running()), None)


def awaited_on(loop: Any) -> list[Operation[Any]]:
    driver = drivers.get(loop)
    return driver.awaited() if driver else []


def only_messages_wake(thread: int, loop: Any) -> bool:
    """Signals, child processes and other threads are left to the caller."""
    try:
        call = local_quiescence.system_call_of(local_quiescence.native_ids().get(thread) or 0)
        if not call or call[0] not in _EPOLL_CALLS or call[4] & _NO_TIME_LIMIT != _NO_TIME_LIMIT:
            return False
        others = _watched_by(call[1]) - _own_descriptors(loop)
        kinds = Counter(map(_kind_of, others))
    except OSError:  # the kernel does not tell, or a descriptor has just been closed
        return False
    return kinds <= _OF_LIBUV if _is_uvloop(loop) else not kinds


def _is_uvloop(loop: Any) -> bool:
    return any(base.__module__ == "uvloop.loop" for base in type(loop).__mro__)


def _watched_by(epoll: int) -> set[int]:
    with open(f"/proc/self/fdinfo/{epoll}") as file:
        watched = {int(line.split()[1]) for line in file if line.startswith("tfd:")}
    if not watched:  # every loop watches some descriptor of its own
        raise OSError("the kernel does not list an epoll set")
    return watched


def _own_descriptors(loop: Any) -> set[int]:
    """Either kind of loop has a pair of sockets, through which signals and threads wake it."""
    fields = gc.get_referents(loop) if _is_uvloop(loop) else [getattr(loop, "_ssock", None)]
    own = {each.fileno() for each in fields if type(each) is socket.socket}
    if driver := drivers.get(loop):
        own |= {driver.wake_fd, *descriptors()}
    return own


def _kind_of(descriptor: int) -> str:
    target = os.readlink(f"/proc/self/fd/{descriptor}")
    return "pipe" if target.startswith("pipe:") else target
