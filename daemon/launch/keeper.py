"""The launcher of a process that has none, which that process starts when it first spawns.

It shares the process's output, and stays until the process and all its children have ended.
"""

import contextlib
import os
import sys

from mpiaiod import dial
from mpiaiod.launch import fill_standard_streams, hosts
from mpiaiod.launch.job import Job
from mpiaiod.launch.node import HomeNode
from mpiaiod.launch.session import Session
from mpiaiod.launch.settings import Settings
from mpiaiod.link import Link
from mpiaiod.places import Place
from mpiaiod.reactor import Reactor

# A child that has disconnected may run on without its parent. Most are about to end, though, and
# may yet fail, so the parent's exit waits this long for them.
LINGER_SECONDS = 1.0


class ExitStatus:
    """Gives the process the status that mpiaio-launch would have, as one byte on a socket.

    The process shuts the socket down when it is about to exit with 0, and waits for the byte.
    """

    def __init__(self, session: Session, fd: int, wait_for_all: bool) -> None:
        self._session = session
        self._fd: int | None = fd
        self._wait_for_all = wait_for_all
        self._guest = ""
        session.on_guest_finalized = self._await_exit

    def give(self, status: int) -> None:
        if self._fd is not None:
            with contextlib.suppress(OSError):  # the process has gone
                os.write(self._fd, bytes([status]))
            self._fd = None

    def _await_exit(self, guest: str) -> None:
        """Only from now on: its acknowledgements came by way of the daemon, before this message."""
        fd, reactor = self._fd, self._session.reactor

        def exiting() -> None:
            assert fd is not None
            reactor.on_readable(fd, None)
            self._session.on_job_over = self._give_if_no_job_is_left
            self._give_if_no_job_is_left()
            reactor.call_later(LINGER_SECONDS, self._give_unless_awaited)

        self._guest = guest
        if fd is not None:
            reactor.on_readable(fd, exiting)

    def _give_if_no_job_is_left(self) -> None:
        if not self._session.jobs:
            self._give_after_output()

    def _give_unless_awaited(self) -> None:
        if any(map(self._is_awaited, self._session.jobs.values())):
            self._session.reactor.call_later(LINGER_SECONDS, self._give_unless_awaited)
        else:
            self._give_after_output()

    def _is_awaited(self, job: Job) -> bool:
        connected = job.parent == self._guest and job.is_connected()
        return self._wait_for_all or connected or job.failure is not None

    def _give_after_output(self) -> None:
        session = self._session
        session.conclude()  # which may have something to say
        # The status is read only afterwards, since a write that fails changes it.
        session.terminal.when_written(lambda: self.give(session.conclude()))


def main() -> None:
    dial.finish_detaching(passed=2)
    fill_standard_streams()
    reactor = Reactor()
    home = HomeNode(Link(reactor, dial.FIRST_PASSED_FD), Place(sys.argv[1]))
    settings = Settings({}, hosts.slurm_slots(os.environ) or {}, len(os.sched_getaffinity(0)))
    session = Session(reactor, home, settings)
    session.serves_guest = True
    status = ExitStatus(session, dial.FIRST_PASSED_FD + 1, "--wait-for-all" in sys.argv[2:])
    status.give(session.run())


if __name__ == "__main__":
    main()
