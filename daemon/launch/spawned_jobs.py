"""A launch's spawned jobs once they run: what their parents ask of them, and who outlives whom."""

from __future__ import annotations

import signal
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mpiaiod.launch.job import JobFailure, SupervisedJob
from mpiaiod.launch.node import Node
from mpiaiod.launch.rank import Rank
from mpiaiod.wire import Message, Refusal

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher

# After one of these, a rank's end does not end the others, which may be handling the same signal.
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


class _Child(NamedTuple):
    job: SupervisedJob
    grace: float  # how long it may stay connected once its parents are gone
    parents: set[tuple[str, int]]  # those that have not died
    claimants: set[tuple[str, int]]  # the parents that have not dropped a cancelled Spawn
    waiting: list[Callable[[int], object]]  # for its return code


class SpawnedJobs:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._running: dict[str, _Child] = {}
        self._returncodes: dict[str, int] = {}
        self._unacknowledged: dict[str, tuple[str | None, JobFailure]] = {}  # with their parents

    def add(self, job: SupervisedJob, request: Message) -> None:
        grace = self._launcher.settings.grace if request["grace"] is None else request["grace"]
        parents = {(parent, rank) for parent, rank in request["parents"]}
        self._running[job.id] = _Child(job, grace, parents, set(parents), [])

    def job_over(self, job: SupervisedJob, failure: JobFailure | None) -> None:
        """`failure` sets the launch's status, unless the parent's program is told of it."""
        self._returncodes[job.id] = code = job.returncode()
        for answer in self._running.pop(job.id).waiting:
            answer(code)
        if failure is not None and not job.acknowledged:
            # Not the rank, which would keep its whole job in memory.
            self._unacknowledged[job.id] = job.parent, failure._replace(rank=None)

    def first_unacknowledged(self) -> JobFailure | None:
        return next((failure for _, failure in self._unacknowledged.values()), None)

    # What a rank asks for. "job" and "rank" are its own, and "child" is the job that it means.

    def acknowledge(self, message: Message) -> None:
        """Its program has been told that a job is gone, or that job's rank "peer"."""
        asker, child = message["job"], message["child"]
        if job := self._launcher.jobs.get(child):
            job.acknowledged |= job.parent == asker
            if message["peer"] in range(len(job.ranks)):
                job.ranks[message["peer"]].was_missed = True
        elif child in self._unacknowledged and self._unacknowledged[child][0] == asker:
            del self._unacknowledged[child]

    def signal(self, message: Message) -> None:
        if child := self._running.get(message["child"]):
            if message["number"] in _STOPPING_SIGNALS:
                child.job.is_stopping = True
            child.job.tell_daemons("signal", number=message["number"])

    def wait(self, node: Node, request: Message) -> None:
        def answer(code: int) -> None:
            node.link.reply(request, code=code)

        if child := self._running.get(request["child"]):
            child.waiting.append(answer)
        elif request["child"] in self._returncodes:
            answer(self._returncodes[request["child"]])
        else:
            raise Refusal(f"the launcher that started job {request['child']} has gone")

    def abandon(self, message: Message) -> None:
        if child := self._running.get(message["child"]):
            child.claimants.discard((message["job"], message["rank"]))
            if not child.claimants:
                child.job.fail(JobFailure(1, ""))

    # When parents end.

    def end_children_of(self, parent: str) -> None:
        """That job has failed."""
        for child in list(self._running.values()):
            if child.job.parent == parent and child.job.is_connected():
                child.job.fail(JobFailure(1, ""))

    def parent_gone(self, parent: str) -> None:
        for child in self._running.values():
            if child.job.parent == parent:
                self._begin_grace(child)

    def note_death(self, rank: Rank) -> None:
        """Its job goes on, but it may have been a child's last parent."""
        for child in self._running.values():
            if (rank.job.id, rank.number) in child.parents:
                child.parents.remove((rank.job.id, rank.number))
                if not child.parents:
                    child.job.acknowledged = True  # the status is the survivors'
                    self._begin_grace(child)

    def _begin_grace(self, child: _Child) -> None:
        self._launcher.reactor.call_later(child.grace, partial(self._end_orphan, child))

    def _end_orphan(self, child: _Child) -> None:
        job = child.job
        if job.id in self._running and job.is_connected():
            text = (
                f"ended spawned job {job.id}: it was still connected {child.grace:g} s after its "
                "parent had gone. A child that is to run on must call Disconnect"
            )
            job.fail(JobFailure(128 + signal.SIGTERM, text))
