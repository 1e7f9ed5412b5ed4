"""One process of a job, as its launcher sees it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from mpiaiod.launch.node import Node
from mpiaiod.launch.terminal import HOLD_SECONDS, PROMPT_HOLD_SECONDS, Lines
from mpiaiod.reactor import Callback
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.job import SupervisedJob

ERROR_TAIL = 2000


class Rank:
    def __init__(self, job: SupervisedJob, number: int, appnum: int, node: Node) -> None:
        self.job = job
        self.number = number
        self.appnum = appnum
        self.node = node
        self.pid: int | None = None
        self.card: bytes | None = None
        self.exited = False
        self.ended_well = False
        self.is_leaving = False  # it has begun to finalize, which only a job that continues hears
        self.has_raised = False  # it has printed a traceback, and is about to exit
        self.has_died = False  # in a job that goes on without it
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

    def when_ended(self, callback: Callback) -> None:
        """Call back once this rank has ended, and its job goes on.

        If it fails the job, the peers that asked are ended with no answer. An answer would make
        them raise errors of their own, which would hide the first cause.
        """
        if self.ended_well or self.has_died:
            callback()
        else:
            self._waiting.append(callback)

    def end_well(self) -> None:
        if self.job.failure is None and not (self.has_died or self.has_raised):
            self.ended_well = True
            self._answer()

    def die(self) -> None:
        self.has_died = True
        self._answer()

    def _answer(self) -> None:
        while self._waiting:
            self._waiting.pop()()

    def describe(self) -> Message:
        facts = {"rank": self.number, "host": self.node.name, "pid": self.pid}
        facts["state"] = "exited" if self.exited else "running"
        if self.appnum:
            return facts | {"command": self.job.programs[self.appnum].command}
        return facts
