"""A rank that the daemon started, for mpiaio-launch or for Spawn."""

import os
import signal
import socket
from collections.abc import Callable
from typing import NoReturn

from mpiaio.runtime.bootstrap import exits
from mpiaio.runtime.bootstrap.daemon_link import DaemonLink
from mpiaio.runtime.bootstrap.job import Job
from mpiaiod import dial
from mpiaiod.wire import Message, Refusal


def _die() -> None:
    """End this process, because its daemon is gone.

    The daemon's end kills the rank's process group, but a wrapper may have put this one in another.
    """
    os.kill(os.getpid(), signal.SIGKILL)


def _root_for(path: str) -> str:
    """What to put before the paths of the daemon, which listens at this one.

    A wrapper may have put the rank in a container with a private /tmp. The daemon leads the rank's
    session, and /proc shows its files to those processes of its user that share its namespaces
    for pids and users.
    """
    root = f"/proc/{os.getsid(0)}/root"
    return root if not os.path.exists(path) and os.path.exists(root + path) else ""


class LaunchedJob(Job):
    """A job under mpiaio's launcher, which sees every rank's end and decides what follows."""

    supervised = True

    def __init__(self, sock: socket.socket, rank: int, welcome: Message) -> None:
        self._link = DaemonLink(sock, welcome["prefix"], _die)
        self._path = self._link.new_socket_path()
        self._nodes: list[str] = welcome["nodes"]
        # The ranks whose end the program has been told of. Only the status depends on those, so
        # the launcher hears of them at this rank's end, and not in the middle of a recovery.
        self._missed: list[int] = []
        self._cards: list[bytes | None] = []
        self.id = welcome["job"]
        self.secret = welcome["secret"]
        self.rank = rank
        self.size = len(self._nodes)
        self.appnum = welcome["appnum"]
        self.universe_size = welcome["universe_size"]
        self.universe_is_stated = welcome["universe_is_stated"]
        self.local_size = self._nodes.count(self._nodes[rank])
        self.parent_data = welcome["parent_data"]
        self.launcher_route = welcome["route"]
        self.continues = welcome["continues"]
        self._slots: dict[str, int] = welcome["slots"]
        self._link.on_notice["died"] = lambda notice: self.on_death(notice["rank"])

    @classmethod
    def claim(cls, join_address: str) -> "LaunchedJob | None":
        """Take the rank that the daemon named in the environment, unless another process has."""
        job, rank, path = join_address.split(":", 2)
        root = _root_for(path)
        try:
            sock, welcome = dial.greet(root + path, "rank", job=job, rank=int(rank))
        except OSError as error:
            failure = f"cannot reach the daemon of job {job} at {path}: {error}"
            if isinstance(error, FileNotFoundError):
                failure += ". A container needs the runtime directory mounted at the same path"
            raise Refusal(failure) from None
        if welcome.get("taken"):
            sock.close()
            return None
        return cls(sock, int(rank), welcome | {"prefix": root + welcome["prefix"]})

    def daemon(self) -> DaemonLink:
        return self._link

    def launcher(self) -> DaemonLink:
        return self._link

    def slots(self) -> dict[str, int]:
        return self._slots

    def socket_path(self) -> str:
        return self._path

    def exchange(self, card: bytes) -> None:
        try:
            self._cards = self._link.call("card", card=card)["cards"]
        except OSError:
            _die()
        self._link.listen()

    def card_of(self, rank: int) -> bytes | None:
        return self._cards[rank]

    def node_of(self, rank: int) -> str:
        return self._nodes[rank]

    def confirm_end(
        self, rank: int, said_goodbye: bool | None, confirmed: Callable[[], object]
    ) -> None:
        self._link.ask("confirm", lambda answer: answer.get("finished") and confirmed(), peer=rank)

    def name_threads(self, threads: list[int]) -> None:
        self._link.send("threads", pid=os.getpid(), threads=threads)

    def announce_end(self) -> None:
        if self.continues:  # a wrapper's status does not tell whether its MPI process was killed
            self._link.send("leaving", missed=self._missed)

    def report_failure(self) -> None:
        exits.flush_output()
        self._link.send("failed", missed=self._missed)

    def acknowledge_failure(self, job: str, rank: int | None = None) -> None:
        if job != self.id:
            self._link.send("acknowledged", child=job, peer=rank)
        elif rank is not None:
            self._missed.append(rank)

    def abort(self, code: int) -> NoReturn:
        exits.flush_output()
        self._link.send("abort", code=code)
        exits.exit_now(code)

    def finalize(self, at_exit: bool) -> None:
        if not at_exit:
            self._link.send("finalized")
        elif callable(signal.getsignal(signal.SIGTERM)):
            # Python is about to drop the program's handler. A second copy of the SIGTERM that
            # it has handled would then turn this rank's clean exit into a failure.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def disown(self) -> None:
        self._link.disown()
