"""Telling whether the ranks have had a SIGTERM already.

A batch system may signal only the launcher, or every process of the job. In the second case,
passing the signal on would run each rank's handler again, in the middle of its checkpoint. The
daemon's own SIGTERM does not tell the cases apart, since `pkill mpiaio` sends that too.
"""

import contextlib
import os
import signal

# How long a sender may take to signal all the processes of a job, one after another.
SPREAD_SECONDS = 0.1


class Witness:
    """An idle child of the daemon that, like a rank, leads its own group. Nobody aims at it."""

    def __init__(self) -> None:
        self.saw_sigterm = False
        reader, self._writer = os.pipe()  # it leaves when this closes, however the daemon ends
        try:
            self.pid: int | None = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", "read line"],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)],
                setpgroup=0,
                setsigdef=[signal.SIGTERM],
            )
        except OSError:  # an image without a shell: the signal is then always passed on
            self.pid = None
        os.close(reader)

    def exited(self, code: int) -> None:
        self.pid = None
        self.saw_sigterm = code == -signal.SIGTERM

    def close(self) -> None:
        os.close(self._writer)
        if self.pid is not None:
            os.kill(self.pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.pid, 0)
