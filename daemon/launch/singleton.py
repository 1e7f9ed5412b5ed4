"""The singleton launcher, which an unmanaged process starts when it first spawns.

A process that mpiaio-launch did not start has no launcher to run its children. This one shares
that parent's output, and stays until the parent and all its children have ended.
"""

import contextlib
import os
import sys

from mpiaiod import dial, processors
from mpiaiod.launch import fill_standard_streams, hosts
from mpiaiod.launch.batch_systems import find_allocation
from mpiaiod.launch.job import SupervisedJob
from mpiaiod.launch.launcher import Launcher
from mpiaiod.launch.node import HomeNode
from mpiaiod.launch.settings import Settings
from mpiaiod.link import ControlLink
from mpiaiod.places import Place
from mpiaiod.reactor import Reactor
from mpiaiod.wire import Refusal

# A child that has disconnected may run on without its parent. Most are about to end, though, and
# may yet fail, so the parent's exit waits this long for them.
LINGER_SECONDS = 1.0


class ExitStatus:
    """Gives the parent the status that mpiaio-launch would have, as one byte on a socket.

    The parent shuts the socket down when it is about to exit with 0, and waits for the byte.
    """

    def __init__(self, launcher: Launcher, fd: int, wait_for_all: bool) -> None:
        self._launcher = launcher
        self._fd: int | None = fd
        self._wait_for_all = wait_for_all
        self._parent = ""
        launcher.on_unmanaged_finalized = self._await_exit

    def give(self, status: int) -> None:
        if self._fd is not None:
            with contextlib.suppress(OSError):  # the parent has gone
                os.write(self._fd, bytes([status]))
            self._fd = None

    def _await_exit(self, parent: str) -> None:
        """The parent has finalized, so begin to watch its socket.

        Its acknowledgements of failed children travel through the daemon, as did this message. An
        earlier look at the socket could overtake them, and count those failures in the status.
        """
        fd, reactor = self._fd, self._launcher.reactor

        def exiting() -> None:
            assert fd is not None
            reactor.on_readable(fd, None)
            self._launcher.on_job_over = self._give_if_no_job_is_left
            self._give_if_no_job_is_left()
            reactor.call_later(LINGER_SECONDS, self._give_unless_awaited)

        self._parent = parent
        if fd is not None:
            reactor.on_readable(fd, exiting)

    def _give_if_no_job_is_left(self) -> None:
        if not self._launcher.jobs:
            self._give_after_output()

    def _give_unless_awaited(self) -> None:
        if any(map(self._is_awaited, self._launcher.jobs.values())):
            self._launcher.reactor.call_later(LINGER_SECONDS, self._give_unless_awaited)
        else:
            self._give_after_output()

    def _is_awaited(self, job: SupervisedJob) -> bool:
        connected = job.parent == self._parent and job.is_connected()
        return self._wait_for_all or connected or job.failure is not None

    def _give_after_output(self) -> None:
        launcher = self._launcher
        launcher.report_status()  # which may have something to say
        # The status is read only afterwards, since a write that fails changes it.
        launcher.terminal.when_written(lambda: self.give(launcher.report_status()))


def main() -> None:
    dial.finish_detaching(passed=2)
    fill_standard_streams()
    reactor = Reactor()
    home = HomeNode(ControlLink(reactor, dial.FIRST_PASSED_FD), Place(sys.argv[1]))
    allocation, allocated = find_allocation(), {}
    with contextlib.suppress(Refusal):  # children on this node must start without the allocation
        allocated = hosts.with_slots(allocation.slots() if allocation else {})
    settings = Settings({}, allocation, allocated, processors.count())
    launcher = Launcher(reactor, home, settings)
    launcher.serves_unmanaged = True
    status = ExitStatus(launcher, dial.FIRST_PASSED_FD + 1, "--wait-for-all" in sys.argv[2:])
    status.give(launcher.run())


if __name__ == "__main__":
    main()
