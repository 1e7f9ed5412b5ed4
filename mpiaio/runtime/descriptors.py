"""Getting file descriptors for connections when the process is short of them.

A process that cannot open one raises its soft limit, then hangs up on connections that have yet to
authenticate, then waits a moment. If all that fails, the caller reports the shortage. One spare
descriptor lets a listener accept a newcomer even then, to tell it why it is refused.
"""

import contextlib
import errno
import math
import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from mpiaio.engine.control_thread import sleep

T = TypeVar("T")

MOST_UNAUTHENTICATED = 512
SHORTAGE_SECONDS = 1  # how long to wait for one to pass
PAUSE_SECONDS = 0.05
SHED_AFTER_SECONDS = 0.5  # in a shortage; a younger connection is likely a peer in its handshake

# The kernel also counts the descriptors that a user has in flight on Unix sockets against the
# sender's limit, and then fails with ETOOMANYREFS.
_AT_OWN_LIMIT = {errno.EMFILE, errno.ETOOMANYREFS}
_SHORTAGES = {*_AT_OWN_LIMIT, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}

# A forked child closes the connections that are on record. One that it kept would hide this
# process's death from the peer. So a fork waits for this lock, which is held from the opening of a
# descriptor until it is on record, and from its leaving the record until it is closed.
fork_lock = threading.RLock()

_lock = threading.RLock()
_spare: int | None = None
_unauthenticated: dict[socket.socket, float] = {}  # when each was accepted, the oldest first
_last_failure = -math.inf


def is_shortage(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _SHORTAGES


def describe(error: BaseException) -> str:
    """An error's text, with this process's limit if that is the cause."""
    if not isinstance(error, OSError):
        return repr(error)
    if error.errno in _AT_OWN_LIMIT:
        return f"process {os.getpid()} has too many open files (`ulimit -n` is {_soft_limit()})"
    return error.strerror or str(error)


def _soft_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _raise_limit(wanted: int) -> bool:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if min(wanted, hard) <= soft:
        return False
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard), hard))
    except (ValueError, OSError):
        return False
    return True


def expect(count: int) -> None:
    """Raise the soft limit if connections may take over half of it from the program."""
    if 2 * count > _soft_limit():
        _raise_limit(4 * count)


def require(count: int) -> None:
    """Raise OSError unless this many descriptors are free."""
    with contextlib.ExitStack() as probes:
        for _ in range(count):
            probes.callback(os.close, os.eventfd(0))


def within_hard_limit(action: Callable[[], T]) -> T:
    """Run an action that opens descriptors. While the soft limit fails it, double that."""
    while True:
        try:
            with fork_lock:
                return action()
        except OSError as error:
            if error.errno not in _AT_OWN_LIMIT or not _raise_limit(2 * _soft_limit() + 1):
                raise


async def acquire(action: Callable[[], T]) -> T:
    """Like `within_hard_limit`, but shed connections and wait a moment before giving up."""
    global _last_failure
    began = time.monotonic()
    # In a lasting shortage only the first caller waits, or a queue of them would take a while each.
    timeout = SHORTAGE_SECONDS if began - _last_failure > SHORTAGE_SECONDS else 0
    while True:
        try:
            return within_hard_limit(action)
        except OSError as error:
            if not is_shortage(error):
                raise
            now = time.monotonic()
            if not _shed(accepted_before=now - SHED_AFTER_SECONDS) and now - began >= timeout:
                _last_failure = now
                raise
        await sleep(PAUSE_SECONDS)


def most_unauthenticated() -> int:
    return max(min(MOST_UNAUTHENTICATED, _soft_limit() // 4), 1)


def add_unauthenticated(sock: socket.socket) -> None:
    """Count a connection that anybody may have made. Past the cap, hang up on the oldest."""
    with _lock:
        if len(_unauthenticated) >= most_unauthenticated():
            _hang_up(next(iter(_unauthenticated)))
        _unauthenticated[sock] = time.monotonic()


def remove_unauthenticated(sock: socket.socket) -> None:
    with _lock:
        _unauthenticated.pop(sock, None)


def _shed(accepted_before: float) -> bool:
    with _lock:
        old = [sock for sock, accepted in _unauthenticated.items() if accepted < accepted_before]
        for sock in old:
            _hang_up(sock)
    return bool(old)


def _hang_up(sock: socket.socket) -> None:
    """The coroutine that waits on the socket reads its end, and closes the descriptor."""
    del _unauthenticated[sock]
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def reserve_spare() -> None:
    global _spare
    with _lock, contextlib.suppress(OSError):
        if _spare is None:
            _spare = os.eventfd(0)


def release_spare() -> None:
    global _spare
    with _lock:
        if _spare is not None:
            os.close(_spare)
            _spare = None


@contextlib.contextmanager
def closing_on_exec() -> Iterator[None]:
    """Mark the descriptors that a C library opens in this block as close-on-exec.

    A child that inherited such a connection would keep it open, and so hide this process's death.
    """
    before = _inheritable()
    yield
    for fd in _inheritable() - before:
        with contextlib.suppress(OSError):
            os.set_inheritable(fd, False)


def _inheritable() -> set[int]:
    found = set()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed already
            if os.get_inheritable(fd):
                found.add(fd)
    return found


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    fork_lock.release()
    _unauthenticated.clear()
    release_spare()


os.register_at_fork(
    before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=_reset_in_child
)
