"""Whether anything but a message could wake a thread that runs an event loop.

A loop's timers and descriptors are private, and uvloop's lie in C. So this asks the kernel: the
thread must sleep in epoll with no time limit, on only the loop's descriptors and the engine's.
"""

import gc
import os
import socket
import sys
from collections import Counter
from types import FrameType
from typing import Any

from mpiaio._binding import Operation, descriptors, drivers
from mpiaio.requests import local_quiescence

# epoll_wait and epoll_pwait, whose first argument is the set and whose fourth is the time limit.
_EPOLL_CALLS = {"x86_64": (232, 281), "aarch64": (22,)}.get(os.uname().machine, ())
_NO_TIME_LIMIT = 0xFFFFFFFF
_HAS_GIL = "t" not in sys.abiflags
# libuv does not tell its own: one to wake it, a pipe for signals, and a ring for file calls.
_OF_LIBUV = Counter(["anon_inode:[eventfd]", "pipe", "anon_inode:[io_uring]"])


def loop_of(thread: int, innermost: FrameType) -> Any:
    """The loop that a thread is running. None if there is none, or if it cannot be found.

    One that has never awaited a request is found only while it sleeps. Without the GIL, following
    `f_back` in a thread that wakes meanwhile could crash.
    """
    for loop, driver in list(drivers.items()):
        if driver.thread == thread and loop.is_running():
            return loop
    match innermost.f_globals.get("__name__"), innermost.f_code.co_qualname:
        case "asyncio.runners", "Runner.run":  # uvloop has no frame of its own
            return getattr(innermost.f_locals.get("self"), "_loop", None)
        case "selectors", _ if _HAS_GIL and (caller := innermost.f_back) is not None:
            if caller.f_code.co_qualname == "BaseEventLoop._run_once":
                return caller.f_locals.get("self")
    return None


def awaited_on(loop: Any) -> list[Operation[Any]]:
    driver = drivers.get(loop)
    return driver.awaited() if driver else []


def _epoll_call_of(thread: int) -> list[int]:
    """Empty unless the thread sleeps in epoll."""
    try:
        call = local_quiescence.system_call_of(local_quiescence.native_ids().get(thread) or 0)
    except OSError:
        return []
    return call if call and call[0] in _EPOLL_CALLS else []


def sleeps_in_epoll(thread: int) -> bool:
    return bool(_epoll_call_of(thread))


def only_messages_wake(thread: int, loop: Any) -> bool:
    """Signals, child processes and other threads are left to the caller."""
    call = _epoll_call_of(thread)
    if not call or call[4] & _NO_TIME_LIMIT != _NO_TIME_LIMIT:
        return False
    try:
        watched = _watched_by(call[1])
        kinds = Counter(map(_kind_of, watched - _own_descriptors(loop)))
    except OSError:  # the kernel does not tell, or a descriptor has just been closed
        return False
    if (driver := drivers.get(loop)) and driver.wake_fd not in watched:
        return False  # a task waits in a selector of its own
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
