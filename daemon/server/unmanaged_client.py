"""An unmanaged process: one that no daemon started, but a shell or another MPI's launcher."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import struct
from typing import TYPE_CHECKING

from mpiaiod import places
from mpiaiod.link import ControlLink
from mpiaiod.server.local_job import KILL_AFTER
from mpiaiod.server.rank_client import RankClient
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon

_SYS_PIDFD_OPEN = 434  # on x86-64 and Arm alike

# From <linux/pidfd.h>, since Linux 6.15.
_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 1 << 3
_PIDFD_INFO = struct.Struct("Q52xi")  # the mask, and the wait status


def _open_pidfd(pid: int) -> int | None:
    """None if it is gone, or before Linux 5.3. conda-forge's Python has no `os.pidfd_open`."""
    if hasattr(os, "pidfd_open"):
        with contextlib.suppress(OSError):
            return os.pidfd_open(pid)
        return None
    import ctypes  # which some other builds lack

    pidfd = int(ctypes.CDLL(None).syscall(_SYS_PIDFD_OPEN, pid, 0))
    return pidfd if pidfd >= 0 else None


def _wait_status(pid: int, pidfd: int) -> int:
    """The status of an ended process that is not our child. 0 if the kernel no longer has it."""
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as zombie:
        return int(zombie.read().split()[-1])
    with contextlib.suppress(OSError):
        info = fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
        return int(_PIDFD_INFO.unpack(info)[1])
    return 0


class UnmanagedClient(RankClient):
    """It has no launcher until it first spawns, and then starts a singleton launcher."""

    def __init__(self, daemon: Daemon, link: ControlLink, pid: int, hello: Message) -> None:
        owner = (str(hello["job"]), int(hello["rank"]))
        prefix = os.path.join(daemon.place.directory, places.unmanaged_prefix(pid))
        self._size = int(hello["size"])
        self._command = [str(word) for word in hello["command"]]
        super().__init__(daemon, link, pid, owner, prefix, None)
        self._said_goodbye = False
        self._failed = False
        self._pidfd = _open_pidfd(pid)
        self.handlers.update(goodbye=self._note_goodbye, failed=self._note_failure)

    def end(self) -> None:
        self._signal(signal.SIGTERM)
        self.daemon.reactor.call_later(KILL_AFTER, lambda: self._signal(signal.SIGKILL))

    def describe(self) -> Message:
        job, rank = self.owner
        ranks = [{"rank": rank, "host": places.host_name(), "pid": self.pid, "state": "running"}]
        return {
            "job": job,
            "size": self._size,
            "command": self._command,
            "parent": None,
            "ranks": ranks,
        }

    def closed(self) -> None:
        super().closed()
        pidfd = self._pidfd
        if pidfd is None or self.launcher is None:
            self._report_end(0)
            if pidfd is not None:
                os.close(pidfd)
            return

        def exited() -> None:
            self.daemon.reactor.on_readable(pidfd, None)
            self._report_end(_wait_status(self.pid, pidfd))
            os.close(pidfd)

        self.daemon.reactor.on_readable(pidfd, exited)

    def _report_end(self, status: int) -> None:
        self.tell_launcher("unmanaged_ended", failed=bool(status) or not self._said_goodbye)

    def _note_goodbye(self, message: Message) -> None:
        self.daemon.names.forget(self.owner)
        self._said_goodbye = not self._failed
        self.tell_launcher("unmanaged_finalized")

    def _note_failure(self, message: Message) -> None:
        self._failed = True
        self._said_goodbye = False
        self._report_end(1)

    def _signal(self, number: int) -> None:
        if not self.link.closed:
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)
