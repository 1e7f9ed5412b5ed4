"""An unmanaged process: one that no daemon started, but a shell or another MPI's launcher."""

from __future__ import annotations

import contextlib
import os
import signal
from typing import TYPE_CHECKING

from mpiaiod import places
from mpiaiod.link import ControlLink
from mpiaiod.server import pidfds
from mpiaiod.server.local_job import KILL_AFTER
from mpiaiod.server.rank_client import RankClient
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon


class UnmanagedClient(RankClient):
    """It has no launcher until it first spawns, and then starts a singleton launcher."""

    def __init__(self, daemon: Daemon, link: ControlLink, pid: int, hello: Message) -> None:
        owner = (str(hello["job"]), int(hello["rank"]))
        prefix = os.path.join(daemon.place.directory, places.unmanaged_prefix(pid, owner[1]))
        self._size = int(hello["size"])
        self._command = [str(word) for word in hello["command"]]
        super().__init__(daemon, link, pid, owner, prefix, None)
        self._said_goodbye = False
        self._failed = False
        self._pidfd = pidfds.open_pidfd(pid)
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
            self._report_end(pidfds.wait_status(self.pid, pidfd))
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
        if self.pid and not self.link.closed:
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)
