"""Reaching a daemon, and starting one for a job that has no launcher of ours."""

import contextlib
import fcntl
import os
import socket
import sys
import time
from collections.abc import Container
from typing import Any

from mpiaiod import unix_sockets, wire
from mpiaiod.places import Place
from mpiaiod.wire import Message, Refusal

TIMEOUT = 30.0
FIRST_PASSED_FD = 3


def python_running(module: str) -> list[str]:
    """The command for one of our modules, which the current directory cannot shadow."""
    return [sys.executable, "-P", "-m", module]


def detach(command: list[str], passed: list[int], keep_output: bool = False) -> None:
    """Start a process that is neither our child nor in our session.

    It finds the descriptors `passed` from FIRST_PASSED_FD on, and calls `finish_detaching`.
    """
    above = FIRST_PASSED_FD + len(passed)
    copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, above) for fd in passed]
    actions: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(copies, FIRST_PASSED_FD)
    ]
    for target in (0,) if keep_output else (0, 1, 2):
        actions.append((os.POSIX_SPAWN_OPEN, target, os.devnull, os.O_RDWR, 0))
    environment = {key: value for key, value in os.environ.items() if key != "MPIAIO_MPI4PY"}
    try:
        shell = ["sh", "-c", 'set +m; "$@" &', "sh", *command]  # a group's leader cannot setsid
        pid = os.posix_spawn(
            "/bin/sh", shell, environment, file_actions=actions, setpgroup=0, setsigmask=()
        )
    finally:
        for fd in copies:
            os.close(fd)
    with contextlib.suppress(ChildProcessError):  # the program may reap its children itself
        os.waitpid(pid, 0)


def finish_detaching(passed: int) -> None:
    """In a detached process: hold nothing of its starter's but what was passed on purpose."""
    # The session begins only here, since conda-forge's Python cannot ask posix_spawn for one. Until
    # now, a process group of its own has kept the terminal's signals from this process.
    start_session(keep=range(FIRST_PASSED_FD, FIRST_PASSED_FD + passed))


def start_session(keep: Container[int]) -> None:
    """Begin a session, and close all descriptors but the standard streams and `keep`."""
    os.setsid()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed already
            if fd in keep:
                os.set_inheritable(fd, False)
            elif fd > 2:
                os.close(fd)


def greet(path: str, role: str, **fields: Any) -> tuple[socket.socket, Message]:
    """Connect to a running daemon. Gives a blocking socket, and the daemon's welcome."""
    sock = unix_sockets.connect(path)
    try:
        if (uid := unix_sockets.peer_uid(sock)) != os.geteuid():
            raise Refusal(f"the daemon at {path} belongs to user {uid}")
        sock.settimeout(TIMEOUT)
        welcome = wire.call(sock, "hello", role=role, pid=os.getpid(), **fields)
        sock.settimeout(None)
    except BaseException as error:
        sock.close()
        if isinstance(error, TimeoutError):
            raise Refusal(f"the daemon at {path} did not answer in {TIMEOUT:.0f} s") from None
        raise
    return sock, welcome


def _start_daemon(place: Place) -> bool:
    """Without waiting for it. False if there is one."""
    if (lock := place.lock()) is None:
        return False
    try:
        place.clear()
        # With the socket made here, clients queue up while the daemon is still starting.
        with unix_sockets.listen(place.socket) as listener:
            command = [*python_running("mpiaiod"), "--inherit", place.directory]
            detach(command, [lock, listener.fileno()])
    finally:
        os.close(lock)
    return True


def dial(place: Place, role: str, **fields: Any) -> tuple[socket.socket, Message]:
    """Like `greet`, but starts the daemon if need be."""
    deadline = time.monotonic() + TIMEOUT
    starts = 0
    try:
        while starts <= 3 and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError, ConnectionError):
                return greet(place.socket, role, **fields)
            if _start_daemon(place):
                starts += 1
            else:
                time.sleep(0.005)  # another daemon holds the lock while it starts or stops
    except OSError as error:
        raise Refusal(f"cannot start the daemon at {place.socket}: {error}") from None
    raise Refusal(f"the daemon at {place.socket} does not start: try `mpiaiod --foreground`")


def sweep_after_loss(place: Place) -> None:
    """Clean up for a daemon that hung up. A dying one holds its lock a moment longer."""
    for _ in range(20):
        if place.sweep():
            return
        time.sleep(0.01)
