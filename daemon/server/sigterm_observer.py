"""Telling whether the ranks have had a SIGTERM already.

A batch system may signal only the launcher, or every process of the job. In the second case,
passing the signal on would run each rank's handler again, in the middle of its checkpoint. The
daemon's own SIGTERM does not tell the cases apart, since `pkill mpiaio` sends that too.
"""

import contextlib
import os
import signal

from mpiaiod.reactor import Reactor

# How long a sender may take to signal all the processes of a job, one after another.
SPREAD_SECONDS = 0.1
# A SIGTERM that reached the observer longer ago than this is not the one that the launch has had.
MEMORY_SECONDS = 2.0


class SigtermObserver:
    """An idle child of the daemon that, like a rank, leads its own process group.

    Nobody signals it by its name or number. So if it gets a SIGTERM, the sender is signalling every
    process of the job, and the ranks have had one too.
    """

    def __init__(self, reactor: Reactor) -> None:
        self.pid: int | None = None
        self._reactor = reactor
        self._saw_sigterm = False
        self._reader, self._writer = os.pipe()  # it leaves at EOF, however the daemon ends
        self._start()

    def saw_sigterm(self) -> bool:
        """Whether it has just been sent one.

        On a busy node it may not have run since. But Linux fixes a process's status when a fatal
        signal is sent, so killing it now gives the answer.
        """
        if self.pid is not None:
            self.exited(self._kill(self.pid))
        return self._saw_sigterm

    def exited(self, code: int) -> None:
        self.pid = None
        self._saw_sigterm = code == -signal.SIGTERM
        if code < 0:  # an ordinary exit means that the shell is broken: do not start it again
            self._reactor.call_later(MEMORY_SECONDS, self._start)

    def close(self) -> None:
        os.close(self._reader)
        os.close(self._writer)
        if self.pid is not None:
            self._kill(self.pid)

    def _start(self) -> None:
        self._saw_sigterm = False
        with contextlib.suppress(OSError):  # an image without a shell: the signal is passed on
            self.pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", "read line"],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, self._reader, 0)],
                setpgroup=0,
                setsigdef=[signal.SIGTERM],
            )

    @staticmethod
    def _kill(pid: int) -> int:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD was ignored
            os.kill(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return 0
