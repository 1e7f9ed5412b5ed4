"""A parent's control over the processes that it has spawned."""

import operator
import signal
from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio._binding import Peer, Request, request_of
from mpiaio.comm.dynamic.arguments import running_job
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap.daemon_link import DaemonLink
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaio.runtime.bootstrap.daemon_client import Spawned


def shares_launcher(root: Peer) -> bool:
    """Whether this process has the launcher of a Spawn's root. Under PMI, each rank has its own."""
    job = process.job()
    return root.job == job.id and (root.rank == job.rank or job.supervised)


class SpawnedJob:
    """The processes of one `Spawn`, as `Intercomm.job` has them.

    It is like `asyncio.subprocess.Process`, on any node. The root of `Spawn` can signal the job and
    wait for it. Under `mpiaio-launch`, so can the other ranks of the root's job.
    """

    def __init__(self, spawned: "Spawned", root: Peer) -> None:
        self._id, self._pids, self._hosts = spawned.id, spawned.pids, spawned.hosts
        self._root = root

    def __repr__(self) -> str:
        return f"<MPI.SpawnedJob {self._id} with pids {self._pids}>"

    @property
    def pids(self) -> list[int]:
        """Each rank's process id on its host."""
        return list(self._pids)

    @property
    def hosts(self) -> list[str]:
        """Each rank's host."""
        return list(self._hosts)

    def _launcher(self) -> DaemonLink:
        job = running_job()
        if not shares_launcher(self._root):
            detail = f"job {self._id} belongs to another launcher: ask the root of Spawn"
            raise errors.MPIError(errors.ERR_UNSUPPORTED_OPERATION, detail)
        return job.launcher()

    def send_signal(self, sig: int) -> None:
        """Send a signal to each rank that still runs, and to its process group.

        After `SIGTERM` or `SIGKILL`, the job's status does not count for the launch's.

        Args:
            sig: Such as `signal.SIGUSR1`.
        """
        number = operator.index(sig)
        if number not in signal.valid_signals():
            raise ValueError(f"{sig} is not a signal")
        if number in (signal.SIGTERM, signal.SIGKILL):
            self._launcher().send("acknowledged", child=self._id, peer=None)
        self._launcher().send("signal_job", child=self._id, number=int(number))

    def terminate(self) -> None:
        """Send `SIGTERM`. Each rank has as long as it needs to handle it."""
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """Send `SIGKILL`."""
        self.send_signal(signal.SIGKILL)

    def wait(self) -> Request[int]:
        """Return a request for the job's status, which it has once all its ranks have exited.

        The status is 0, or that of the rank which failed the job, or minus the signal that killed
        that rank. A failure whose status the program has read does not count for the launch's.
        """
        from mpiaio.runtime.bootstrap import daemon_client

        def status_in(answer: Message) -> int:
            if answer["code"] and not process.is_finalized():
                process.job().acknowledge_failure(self._id)
            return int(answer["code"])

        asked = daemon_client.ask(self._launcher, errors.ERR_OTHER, "wait_job", child=self._id)
        asked.decode = status_in  # type: ignore[assignment]
        return request_of(asked)  # type: ignore[arg-type]
