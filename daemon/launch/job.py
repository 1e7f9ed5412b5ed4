"""One job as its launcher sees it: who has joined, who has ended, and who is to blame."""

import os
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from mpiaiod.context import ExecContext
from mpiaiod.launch.node import Node
from mpiaiod.launch.placement import Slot
from mpiaiod.launch.rank import Rank
from mpiaiod.reactor import Callback
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher

# When a rank's MPI process has gone but a wrapper, such as a shell script, still runs, the wrapper
# has this long to exit with a failure. After that, the rank counts as having ended well.
WRAPPER_SECONDS = 1.0


class AppContext(NamedTuple):
    """One program of a job, with its ranks. Its place in the job's list is their APPNUM."""

    command: list[str]
    slots: list[Slot]  # of each rank
    context: ExecContext  # of whoever asked for it
    origin: Node  # where that is
    exports: dict[str, str]
    search: list[str]  # directories to look in before PATH
    passes: str  # "all" or "none" of the context's variables; "" is all only on its own node


class JobFailure(NamedTuple):
    status: int
    text: str
    rank: Rank | None = None
    signal: int = 0  # that killed it


def _failure_of(rank: Rank, code: int) -> JobFailure:
    if code >= 0:
        return JobFailure(code, f"{rank} exited with status {code}", rank)
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-code, f"signal {-code}")
    return JobFailure(128 - code, f"{rank} was killed by {name}", rank, -code)


def _raised(rank: Rank) -> JobFailure:
    return JobFailure(1, f"{rank} raised an exception", rank)


class SupervisedJob:
    """Ranks that share a COMM_WORLD. A failure ends them all, unless the job `continues`."""

    def __init__(
        self, launcher: "Launcher", programs: list[AppContext], parent: str | None
    ) -> None:
        self.launcher = launcher
        self.programs = programs
        self.parent = parent  # the id of the job that spawned it
        self.id = os.urandom(6).hex()
        self.secret = os.urandom(32)
        self.parent_data: bytes | None = None  # how its ranks reach the job that spawned it
        self.continues = launcher.settings.continues
        self.gets_signals = True  # those that the launcher passes on
        self.started = False
        self.joined = False
        self.failure: JobFailure | None = None
        self.is_stopping = False  # its parent has sent it a signal to end
        self.failure_after_signal: JobFailure | None = None  # the first; it ends no other rank
        self.on_joined: Callback = lambda: None
        self.on_over: Callable[[], bool] = lambda: False  # True if it has reported the failure
        placed = [(app, slot) for app, program in enumerate(programs) for slot in program.slots]
        self.ranks = [
            Rank(self, number, app, launcher.nodes.reach(slot.host, slot.port))
            for number, (app, slot) in enumerate(placed)
        ]
        self.nodes = list(dict.fromkeys(rank.node for rank in self.ranks))
        self._unheard = len(self.ranks)  # ranks that have neither joined nor exited
        self._running = len(self.ranks)
        self.missed: set[int] = set()  # the ranks whose end a call has told some program of
        self._deaths: dict[Rank, JobFailure] = {}  # that it has outlived

    def is_connected(self) -> bool:
        """Whether some rank still shares a communicator with the parent."""
        return not all(rank.disconnected or rank.ended_well or rank.has_died for rank in self.ranks)

    def returncode(self) -> int:
        """Once it is over. As in `subprocess`, it is negative for a signal."""
        failure = self.failure or self.failure_after_signal
        return 0 if failure is None else -failure.signal or failure.status

    def _is_signalled(self) -> bool:
        return self.is_stopping or self.launcher.signalled

    def tell_daemons(self, op: str, **fields: object) -> None:
        for node in self.nodes if self.started and self._running else ():
            node.link.send(op, job=self.id, **fields)

    def take_card(self, rank: Rank, card: bytes) -> None:
        if rank.card is None and not rank.exited:
            rank.card = card
            self._note_heard()

    def rank_raised(self, rank: Rank) -> None:
        """A rank has printed a traceback. It may exit with its own status."""
        if self.failure is not None or (self._is_signalled() and not self.continues):
            return
        rank.has_raised = True
        if self.continues:
            rank.node.link.send("end_rank", job=self.id, rank=rank.number)
        else:
            self.fail(_raised(rank), spare=rank.number)

    def rank_aborted(self, rank: Rank, code: int) -> None:
        status = code % 256 or 1
        self.fail(JobFailure(status, f"{rank} called Abort with code {code}", rank))

    def rank_left(self, rank: Rank) -> None:
        self.launcher.reactor.call_later(WRAPPER_SECONDS, lambda: self._end_without_status(rank))

    def rank_vanishing(self, rank: Rank) -> None:
        """Its threads have begun to end. Its status comes later."""
        if self._has_vanished(rank):
            self._announce_death(rank)

    def _has_vanished(self, rank: Rank) -> bool:
        has_said_why = rank.is_leaving or rank.ended_well or rank.has_raised
        return self.continues and rank.card is not None and not has_said_why

    def _end_without_status(self, rank: Rank) -> None:
        if self._has_vanished(rank):
            self._outlive(rank, JobFailure(1, f"{rank} ended without finalizing", rank))
        else:
            rank.end_well()

    def rank_exited(self, rank: Rank, code: int, exec_error: str | None = None) -> None:
        if rank.exited:
            return
        rank.exited = True
        rank.flush()
        if exec_error:
            program = self.programs[rank.appnum].command[0]
            self.fail(JobFailure(code, f"cannot run {program} on {rank.node.name}: {exec_error}"))
        elif rank.has_raised:
            has_own_status = code not in (0, 1, -signal.SIGKILL)
            if self.continues:
                self._outlive(rank, _failure_of(rank, code) if has_own_status else _raised(rank))
            elif has_own_status:
                self.failure = _failure_of(rank, code)
        elif self.parent and rank.card is None:
            text = f"{_failure_of(rank, code).text} before it started MPI"
            self.fail(JobFailure(1, text, rank))
        elif not code:
            self._end_without_status(rank)
        elif self.continues:
            self._outlive(rank, _failure_of(rank, code))
        elif self._is_signalled():
            if self.failure is None:
                self.failure_after_signal = self.failure_after_signal or _failure_of(rank, code)
            rank.end_well()
        else:
            self.fail(_failure_of(rank, code))
        if rank.card is None:
            self._note_heard()
        self._running -= 1
        if not self._running:
            self._drop()

    def _outlive(self, rank: Rank, death: JobFailure) -> None:
        """A rank has failed, in a job that continues."""
        if self.failure is not None or rank in self._deaths:
            return
        self._deaths[rank] = death
        if not rank.ended_well:  # else it had left MPI, and its peers have nothing to learn
            self._announce_death(rank)
            if not self.is_stopping:
                self.launcher.terminal.say(death.text)

    def _announce_death(self, rank: Rank) -> None:
        if self.failure is None and not rank.has_died:
            if self.joined:
                self.tell_daemons("died", rank=rank.number)
            rank.die()
            self.launcher.spawned.note_death(rank)

    def _judge_deaths(self) -> None:
        """The status is the survivors'. A rank that fails by itself, and that nobody misses, counts
        as one of those: its failure is no part of any recovery.
        """
        for rank, death in self._deaths.items():
            if rank.ended_well:
                self.fail(death)
            elif not (death.signal or rank.number in self.missed):
                self.fail(death._replace(text=f"no call reported the failure of {rank}"))
        if self._deaths and all(rank.has_died for rank in self.ranks):
            whose = "" if self.parent is None else f" of spawned job {self.id}"
            last = next(reversed(self._deaths.values()))
            self.fail(last._replace(text=f"no rank{whose} has survived", rank=None))

    def node_lost(self, node: Node, text: str) -> None:
        stranded = [rank for rank in self.ranks if rank.node is node and not rank.exited]
        if stranded and self.continues and self.joined and node is not self.launcher.nodes.home:
            self.launcher.terminal.say(text)
        elif stranded:
            self.fail(JobFailure(1, text))
        for rank in stranded if self.started else ():
            self.rank_exited(rank, -signal.SIGKILL)

    def fail(self, failure: JobFailure, spare: int | None = None) -> None:
        """End the job, and the jobs that it spawned and is still connected to."""
        if self.failure is not None:
            return
        self.failure = failure
        self.launcher.spawned.end_children_of(self.id)
        self.tell_daemons("end", spare=spare)
        if not self.started:
            self.launcher.job_over(self)

    def describe(self) -> Message:
        return {
            "job": self.id,
            "size": len(self.ranks),
            "command": self.programs[0].command,
            "parent": self.parent,
            "ranks": [rank.describe() for rank in self.ranks],
        }

    def _note_heard(self) -> None:
        self._unheard -= 1
        if not self._unheard and self.failure is None:
            self.joined = True
            self.tell_daemons("cards", cards=[rank.card for rank in self.ranks])
            for rank in self.ranks:
                if rank.has_died:  # only now, since a rank takes no notice before its cards
                    self.tell_daemons("died", rank=rank.number)
            self.on_joined()

    def _drop(self) -> None:
        """Have the daemons remove what is left, so that nothing is once the launcher exits."""
        unanswered = len(self.nodes)

        def dropped(answer: Message) -> None:
            nonlocal unanswered
            unanswered -= 1
            if not unanswered:
                for rank in self.ranks:
                    rank.flush()
                self._judge_deaths()
                self.launcher.job_over(self)

        for node in self.nodes:
            node.link.ask("drop", dropped, job=self.id)
