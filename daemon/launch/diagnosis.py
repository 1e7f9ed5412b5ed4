"""The launcher's part in finding out why a job is stuck or slow."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaiod import deadlock, states
from mpiaiod.launch.debugging import Debuggers
from mpiaiod.launch.inspection import DeadlockWatch, survey
from mpiaiod.launch.job import SupervisedJob
from mpiaiod.launch.node import Node
from mpiaiod.launch.options import Options
from mpiaiod.launch.rank import Rank
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher
    from mpiaiod.recording import Recording

RECORDING_VARIABLE = "MPIAIO_RECORDING"  # tells ranks what the launcher collects
TIMEOUT_STATUS = 124  # as timeout(1) has it


class Diagnosis:
    """A launcher's deadlock detection, timeout, trace, profile and debuggers."""

    def __init__(self, launcher: Launcher) -> None:
        self.debuggers = Debuggers(launcher)
        self._launcher = launcher
        self._limits = deadlock.Limits()
        self._watches: dict[str, DeadlockWatch] = {}
        self._recording: Recording | None = None
        self._first_pids: dict[str, int] = {}  # in the trace; a spawned job's follow the others
        self._pids_taken = 0

    def configure(self, options: Options, exports: dict[str, str]) -> None:
        """Act on the options, and add to `exports` what the ranks must know of them."""
        environment = {**os.environ, **exports}
        self._limits = deadlock.configured_limits(environment)
        if options.strict:
            exports["MPIAIO_STRICT"] = "1"
        if options.wrappers:
            exports["MPIAIO_WRAP"] = ",".join(options.wrappers)
        trace = options.trace or environment.get("MPIAIO_TRACE")
        profile = options.profile or environment.get("MPIAIO_PROFILE", "") not in ("", "0")
        if trace or profile:
            from mpiaiod.recording import Recording

            self._recording = Recording(trace, profile, self._launcher.terminal.say)
            request = f"{self._recording.origin} {'trace' if trace else 'profile'}"
            exports |= {RECORDING_VARIABLE: request, "MPIAIO_TRACE": "", "MPIAIO_PROFILE": ""}
        elif RECORDING_VARIABLE in environment:  # an outer launcher's
            exports[RECORDING_VARIABLE] = ""
        if seconds := options.timeout:
            self._launcher.reactor.call_later(seconds, lambda: self._time_out(seconds))

    def watch(self, job: SupervisedJob) -> None:
        if self._limits.deadlock:
            DeadlockWatch(job, self._limits, self._watches)
        if self._recording:
            self._first_pids[job.id] = self._pids_taken
            self._pids_taken += len(job.ranks)

    def rank_left(self, rank: Rank) -> None:
        self.debuggers.release(rank)
        if self._recording:
            self._recording.end_process(self._pid_of(rank))

    def take_batch(self, rank: Rank, request: Message) -> None:
        if self._recording:
            self._recording.add(self._pid_of(rank), str(rank), request["batch"])
        rank.node.link.reply(request)

    def inspect(self, node: Node, request: Message) -> None:
        if job := self._launcher.jobs.get(request["job"]):
            survey(job, lambda reports: node.link.reply(request, text=states.describe(reports)))
        else:
            node.link.reply(request)

    def finish(self) -> None:
        if self._recording:
            self._recording.close()

    def _pid_of(self, rank: Rank) -> int:
        return self._first_pids[rank.job.id] + rank.number

    def _time_out(self, seconds: float) -> None:
        """Report on every job before ending any, since one job's end changes what the others do."""
        jobs = [job for job in self._launcher.jobs.values() if job.failure is None]
        texts: dict[SupervisedJob, str] = {}

        def heard(job: SupervisedJob) -> Callable[[dict[int, Message]], None]:
            def note(reports: dict[int, Message]) -> None:
                whose = "the job" if job.parent is None else f"spawned job {job.id}"
                texts[job] = f"timeout: {whose} is still running after {seconds:g} s"
                texts[job] += f"\n\n{states.describe(reports)}"
                if len(texts) == len(jobs):
                    self._launcher.give_up(
                        TIMEOUT_STATUS, "\n\n".join(map(texts.__getitem__, jobs))
                    )

            return note

        for job in jobs:
            survey(job, heard(job))
