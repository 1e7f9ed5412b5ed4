"""One job as its launcher sees it: who has joined, who has ended, and who is to blame."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mpiaiod.context import ExecContext
from mpiaiod.launch.node import Node
from mpiaiod.launch.terminal import HOLD_SECONDS, PROMPT_HOLD_SECONDS, Lines
from mpiaiod.reactor import Callback
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher

ERROR_TAIL = 2000
# When a rank's MPI process has gone but a wrapper, such as a shell script, still runs, the wrapper
# has this long to exit with a failure. After that, the rank counts as having ended well.
WRAPPER_SECONDS = 1.0


class AppContext(NamedTuple):
    """One program of a job, with its ranks. Its place in the job's list is their APPNUM."""

    command: list[str]
    hosts: list[str]  # of each rank
    context: ExecContext  # of whoever asked for it
    origin: Node  # where that is
    exports: dict[str, str]
    search: list[str]  # directories to look in before PATH


class JobFailure(NamedTuple):
    status: int
    text: str
    rank: Rank | None = None


class Rank:
    """One process of a job."""

    def __init__(self, job: SupervisedJob, number: int, appnum: int, node: Node) -> None:
        self.job = job
        self.number = number
        self.appnum = appnum
        self.node = node
        self.pid: int | None = None
        self.card: bytes | None = None
        self.exited = False
        self.ended_well = False
        self.disconnected = False  # from the job that spawned it
        self.error_tail = b""
        self._waiting: list[Callback] = []
        launcher = job.launcher
        name = number if job.parent is None else f"{job.id}:{number}"
        tag = f"[{name}] ".encode() if launcher.settings.tag_output else b""
        prompts = job.parent is None and number == 0 and launcher.interactive
        self._lines = {
            fd: Lines(
                launcher.reactor,
                partial(launcher.terminal.write, fd, self, tag),
                PROMPT_HOLD_SECONDS if prompts else HOLD_SECONDS,
                self._catch_up,
            )
            for fd in (1, 2)
        }

    def __str__(self) -> str:
        whose = "" if self.job.parent is None else f" of spawned job {self.job.id}"
        return f"rank {self.number}{whose} on {self.node.name}"

    def output(self, fd: int, data: bytes) -> None:
        self._lines[fd].feed(data)
        if fd == 2:
            self.error_tail = (self.error_tail + data)[-ERROR_TAIL:]

    def flush(self) -> None:
        for lines in self._lines.values():
            lines.flush()

    def _catch_up(self, done: Callback) -> None:
        """Call back once all that the rank has written so far has arrived."""
        fields = {"job": self.job.id, "rank": self.number}
        self.job.launcher.terminal.when_written(
            lambda: self.node.link.ask("drain", lambda answer: done(), **fields)
        )

    def when_ended_well(self, callback: Callback) -> None:
        """Call back once this rank has ended without failing.

        If it fails, the peers that asked are ended with no answer. An answer would make them raise
        errors of their own, which would hide the first cause.
        """
        if self.ended_well:
            callback()
        else:
            self._waiting.append(callback)

    def end_well(self) -> None:
        if self.job.failure is None:
            self.ended_well = True
            while self._waiting:
                self._waiting.pop()()

    def describe(self) -> Message:
        facts = {"rank": self.number, "host": self.node.name, "pid": self.pid}
        facts["state"] = "exited" if self.exited else "running"
        if self.appnum:
            return facts | {"command": self.job.programs[self.appnum].command}
        return facts


def _failure_of(rank: Rank, code: int) -> JobFailure:
    if code >= 0:
        return JobFailure(code, f"{rank} exited with status {code}", rank)
    names = {number.value: number.name for number in signal.Signals}
    return JobFailure(
        128 - code, f"{rank} was killed by {names.get(-code, f'signal {-code}')}", rank
    )


class SupervisedJob:
    """Ranks that share a COMM_WORLD. The first failure ends them all."""

    def __init__(self, launcher: Launcher, programs: list[AppContext], parent: str | None) -> None:
        self.launcher = launcher
        self.programs = programs
        self.parent = parent  # the id of the job that spawned it
        self.id = os.urandom(6).hex()
        self.secret = os.urandom(32)
        self.parent_data: bytes | None = None  # how its ranks reach the job that spawned it
        self.started = False
        self.joined = False
        self.failure: JobFailure | None = None
        self.acknowledged = False  # a call has told its parent that it is gone
        self.on_joined: Callback = lambda: None
        self.on_over: Callable[[], bool] = lambda: False  # True if it has reported the failure
        placed = [(app, host) for app, program in enumerate(programs) for host in program.hosts]
        self.ranks = [
            Rank(self, number, app, launcher.nodes.reach(host))
            for number, (app, host) in enumerate(placed)
        ]
        self.nodes = list(dict.fromkeys(rank.node for rank in self.ranks))
        self._unheard = len(self.ranks)  # ranks that have neither joined nor exited
        self._running = len(self.ranks)
        self._raised: Rank | None = None

    def is_connected(self) -> bool:
        """Whether some rank still shares a communicator with the parent."""
        return not all(rank.disconnected or rank.ended_well for rank in self.ranks)

    def tell_daemons(self, op: str, **fields: object) -> None:
        for node in self.nodes if self.started and self._running else ():
            node.link.send(op, job=self.id, **fields)

    def take_card(self, rank: Rank, card: bytes) -> None:
        if rank.card is None and not rank.exited:
            rank.card = card
            self._note_heard()

    def rank_raised(self, rank: Rank) -> None:
        """A rank has printed a traceback. End the others, and let it exit with its own status."""
        if self.failure is None and not self.launcher.signalled:
            self._raised = rank
            self.fail(JobFailure(1, f"{rank} raised an exception", rank), spare=rank.number)

    def rank_aborted(self, rank: Rank, code: int) -> None:
        status = code % 256 or 1
        self.fail(JobFailure(status, f"{rank} called Abort with code {code}", rank))

    def rank_left(self, rank: Rank) -> None:
        self.launcher.reactor.call_later(WRAPPER_SECONDS, rank.end_well)

    def rank_exited(self, rank: Rank, code: int, exec_error: str | None = None) -> None:
        if rank.exited:
            return
        rank.exited = True
        rank.flush()
        if exec_error:
            program = self.programs[rank.appnum].command[0]
            self.fail(JobFailure(code, f"cannot run {program} on {rank.node.name}: {exec_error}"))
        elif rank is self._raised:
            if code not in (0, 1, -signal.SIGKILL):
                self.failure = _failure_of(rank, code)
        elif self.parent and rank.card is None:
            text = f"{_failure_of(rank, code).text} before it started MPI"
            self.fail(JobFailure(1, text, rank))
        elif code and not self.launcher.signalled:
            self.fail(_failure_of(rank, code))
        else:
            if code and self.failure is None:
                self.launcher.note_failure_in_grace(_failure_of(rank, code))
            rank.end_well()
        if rank.card is None:
            self._note_heard()
        self._running -= 1
        if not self._running:
            self._drop()

    def node_lost(self, node: Node, text: str) -> None:
        stranded = [rank for rank in self.ranks if rank.node is node and not rank.exited]
        if stranded:
            self.fail(JobFailure(1, text))
        for rank in stranded if self.started else ():
            self.rank_exited(rank, -signal.SIGKILL)

    def fail(self, failure: JobFailure, spare: int | None = None) -> None:
        """End the job, and the jobs that it spawned and is still connected to."""
        if self.failure is not None:
            return
        self.failure = failure
        self.launcher.end_children_of(self.id)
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
                self.launcher.job_over(self)

        for node in self.nodes:
            node.link.ask("drop", dropped, job=self.id)
