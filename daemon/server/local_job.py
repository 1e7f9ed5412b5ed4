"""The ranks of one job that this daemon runs."""

from __future__ import annotations

import contextlib
import os
import signal
from typing import TYPE_CHECKING

from mpiaiod import places
from mpiaiod.context import JOIN_VARIABLE, ExecContext
from mpiaiod.server import preloading
from mpiaiod.server.input_pipe import InputPipe
from mpiaiod.server.process import NOT_RUNNABLE, Process
from mpiaiod.server.sigterm_observer import SPREAD_SECONDS
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.launcher_client import LauncherClient
    from mpiaiod.server.rank_client import RankClient

# When a job is ended, SIGTERM waits so that ranks which fail together can print their errors, and
# SIGKILL waits so that handlers of SIGTERM can run.
TERMINATE_AFTER = 0.25
KILL_AFTER = 1.0
_ENDED_BY_SIGTERM = (-signal.SIGTERM, 128 + signal.SIGTERM)  # the second by a handler or a shell


class LocalRank:
    """A rank: the process that was started for it, and the one that claimed it.

    They differ when the program is a wrapper, such as a shell script.
    """

    def __init__(self, local_job: LocalJob, rank: int, appnum: int, process: Process) -> None:
        self.local_job = local_job
        self.rank = rank
        self.appnum = appnum
        self.process = process
        self.client: RankClient | None = None
        self.prefix = os.path.join(
            local_job.launcher.daemon.place.directory, f"{local_job.id}-{rank}-"
        )
        self._wrapper_code: int | None = None  # of a wrapper whose MPI process is still running

    def signal(self, number: int) -> None:
        self.process.signal(number)
        if self.client and not self.client.link.closed:
            with contextlib.suppress(OSError):
                if not self.process.running or os.getpgid(self.client.pid) != self.process.pid:
                    os.kill(self.client.pid, number)

    def exited(self, code: int) -> None:
        """Report the exit to the launcher, after the messages and output that came before it."""
        exec_error = self.process.reaped()
        if code in _ENDED_BY_SIGTERM and not self.local_job.ending:
            # If the whole job is being signalled, the launcher must learn that first. It would
            # take this for a failure, and end the other ranks before they have written anything.
            reactor = self.local_job.launcher.daemon.reactor
            reactor.call_later(SPREAD_SECONDS, lambda: self._report_exit(code, exec_error))
        else:
            self._report_exit(code, exec_error)

    def client_left(self) -> None:
        assert self.client
        self.client.closed()
        if self._wrapper_code is not None:
            self.process.drain()
            self.local_job.report_exit(self.rank, self._wrapper_code, None)

    def _report_exit(self, code: int, exec_error: str | None) -> None:
        while self.client and self.client.link.receive():
            pass
        client = self.client
        if (
            self.local_job.in_grace
            and client
            and client.pid != self.process.pid
            and not client.link.closed
        ):
            self._wrapper_code = code  # a shell dies of SIGTERM at once, but its child may not
        else:
            self.local_job.report_exit(self.rank, code, exec_error)


class LocalJob:
    """Does what the launcher orders, and reports what becomes of each rank."""

    def __init__(self, launcher: LauncherClient, order: Message) -> None:
        self.launcher = launcher
        self.facts: Message = order["facts"]  # what each rank is told when it joins
        self.id: str = self.facts["job"]
        self.programs: list[Message] = order["programs"]
        self.ranks: dict[int, LocalRank] = {}
        self._local_ranks = {entry[0]: index for index, entry in enumerate(order["ranks"])}
        self.in_grace = False  # the launch has had a SIGTERM
        self.ending = False
        self.input_pipe: InputPipe | None = None
        self._input: str | None = order["input"]  # how rank 0 gets the launcher's, if it does

    def start(self, rank: int, appnum: int, cpus: list[int]) -> None:
        daemon = self.launcher.daemon
        program = self.programs[appnum]
        context: ExecContext = program["context"].copy()
        environment = context["environment"]
        context["environment"] = environment | {
            **preloading.variables_for(environment, context["python"]),
            JOIN_VARIABLE: f"{self.id}:{rank}:{daemon.place.socket}",
            "PMI_RANK": str(rank),
            "PMI_SIZE": str(len(self.facts["nodes"])),
            # MPICH's names, like the two above. Those of Open MPI and torchrun would make libraries
            # expect the rest of those launchers' variables.
            "MPI_LOCALRANKID": str(self._local_ranks[rank]),
            "MPI_LOCALNRANKS": str(len(self._local_ranks)),
        }
        try:
            process = Process(
                daemon.reactor,
                program["command"],
                program["search"],
                context,
                cpus,
                stdin=self._input_for(rank),
                on_output=lambda stream, data: self.launcher.output(self.id, rank, stream, data),
            )
        except OSError as error:
            self.report_exit(rank, NOT_RUNNABLE, error.strerror)
            return
        self.ranks[rank] = daemon.children[process.pid] = LocalRank(self, rank, appnum, process)
        process.read_output(self.launcher.wants_output)

    def _input_for(self, rank: int) -> int | None:
        if rank or self._input is None:
            return None
        if self._input == "inherited":
            return 0
        self.input_pipe = InputPipe(self.launcher.daemon.reactor)
        return self.input_pipe.reader

    def report_exit(self, rank: int, code: int, exec_error: str | None) -> None:
        self.launcher.daemon.log(f"rank {rank} of job {self.id} ended with status {code}")
        self.launcher.link.send("exited", job=self.id, rank=rank, code=code, exec_error=exec_error)

    def signal(self, number: int, spare: int | None = None) -> None:
        for local_rank in self.ranks.values():
            if local_rank.rank != spare:
                local_rank.signal(number)

    def terminate(self) -> None:
        """Pass on the launch's SIGTERM, unless its sender reaches the ranks itself."""
        daemon = self.launcher.daemon

        def pass_on() -> None:
            if not daemon.sigterm_observer.saw_sigterm():
                self.signal(signal.SIGTERM)

        self.in_grace = True
        daemon.reactor.call_later(SPREAD_SECONDS, pass_on)

    def end(self, spare: int | None = None) -> None:
        """End the ranks. The rank `spare` is on its way out, and its own status is wanted."""
        self.ending = True
        reactor = self.launcher.daemon.reactor
        reactor.call_later(TERMINATE_AFTER, lambda: self.signal(signal.SIGTERM, spare))
        reactor.call_later(KILL_AFTER, lambda: self.signal(signal.SIGKILL))

    def end_rank(self, rank: int) -> None:
        """It has raised an exception. Its exit may wait for threads that wait for its peers."""
        if local_rank := self.ranks.get(rank):
            self.launcher.daemon.reactor.call_later(
                KILL_AFTER, lambda: local_rank.signal(signal.SIGKILL)
            )

    def note_death(self, rank: int) -> None:
        """Tell the survivors. If only the rank's wrapper has died, its MPI process must follow."""
        if (dead := self.ranks.get(rank)) and not dead.process.running:
            dead.signal(signal.SIGKILL)
        for local_rank in self.ranks.values():
            if local_rank.client and local_rank is not dead:
                local_rank.client.link.send("died", rank=rank)

    def close(self) -> None:
        """Leave nothing behind."""
        self.signal(signal.SIGKILL)
        ranks, self.ranks = self.ranks, {}
        for local_rank in ranks.values():
            if local_rank.process.running:
                del self.launcher.daemon.children[local_rank.process.pid]
            local_rank.process.drain()
            local_rank.process.close()
            if local_rank.client:
                local_rank.client.link.close("its job ended")
        if self.input_pipe:
            self.input_pipe.close()
            self.input_pipe = None
        places.remove_starting_with(os.path.join(self.launcher.daemon.place.directory, self.id))
        self.launcher.daemon.log(f"job {self.id} ended")

    def describe(self) -> Message:
        """For a listing, when the launcher does not give its fuller one."""
        ranks = [
            {
                "rank": local_rank.rank,
                "host": places.host_name(),
                "pid": local_rank.process.pid,
                "state": "running" if local_rank.process.running else "exited",
            }
            for local_rank in self.ranks.values()
        ]
        return {
            "job": self.id,
            "size": len(self.facts["nodes"]),
            "command": self.programs[0]["command"],
            "parent": None,
            "ranks": ranks,
        }
