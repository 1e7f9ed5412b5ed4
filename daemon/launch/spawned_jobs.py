"""A launch's spawned jobs once they run: what their parents ask of them, and who outlives whom."""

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
_STOPPING_SIGNALS = (signal.SIGTERM, signal.SIGKILL)


class _Child(NamedTuple):
    job: SupervisedJob
    ticket: int
    grace: float  # how long it may stay connected once its parents are gone
    parents: set[tuple[str, int]]  # those that have not died
    claimants: set[tuple[str, int]]  # the parents that have not dropped a cancelled Spawn
    waiting: list[Callable[[int], object]]  # for its return code
    reported: set[int | None]  # the ranks whose end its parent was told of; None is the whole job


class _Unreported(NamedTuple):
    """A failure that sets the launch's status, unless the parent's program is told of it."""

    parent: str | None
    ticket: int
    failure: JobFailure
    rank: int | None  # if the job has outlived other ranks, whose ends say nothing of this one's

    def is_covered_by(self, reported: int | None) -> bool:
        return self.rank is None or reported in (None, self.rank)


class SpawnedJobs:
    def __init__(self, launcher: "Launcher") -> None:
        self._launcher = launcher
        self._running: dict[str, _Child] = {}
        self._returncodes: dict[str, int] = {}
        self._unreported: dict[str, _Unreported] = {}

    def add(self, job: SupervisedJob, request: Message) -> None:
        grace = self._launcher.settings.grace if request["grace"] is None else request["grace"]
        parents = {(parent, rank) for parent, rank in request["parents"]}
        self._running[job.id] = _Child(
            job, request["ticket"], grace, parents, {*parents}, [], set()
        )

    def job_over(self, job: SupervisedJob, failure: JobFailure | None) -> None:
        child = self._running.pop(job.id)
        self._returncodes[job.id] = code = job.returncode()
        for answer in child.waiting:
            answer(code)
        if failure is not None:
            rank = failure.rank.number if failure.rank and job.continues else None
            # Without the `Rank`, which would keep its whole job in memory.
            entry = _Unreported(job.parent, child.ticket, failure._replace(rank=None), rank)
            if not any(map(entry.is_covered_by, child.reported)):
                self._unreported[job.id] = entry

    def first_unreported(self) -> JobFailure | None:
        return next((entry.failure for entry in self._unreported.values()), None)

    # What a rank asks for. "job" and "rank" are its own, and "child" is the job that it means.

    def acknowledge(self, message: Message) -> None:
        """Its program has been told that a job is gone, or that job's rank "peer"."""
        asker, id, rank = message["job"], message["child"], message["peer"]
        if (job := self._launcher.jobs.get(id)) and rank is not None:
            job.missed.add(rank)
        if (child := self._running.get(id)) and child.job.parent == asker:
            child.reported.add(rank)
        entry = self._unreported.get(id)
        if entry and entry.parent == asker and entry.is_covered_by(rank):
            del self._unreported[id]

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
        """It has cancelled the Spawn with that "ticket", and will never read its result."""
        for child in [each for each in self._running.values() if each.ticket == message["ticket"]]:
            child.claimants.discard((message["job"], message["rank"]))
            if not child.claimants:
                child.reported.add(None)
                child.job.fail(JobFailure(1, ""))
        for id in [id for id, each in self._unreported.items() if each.ticket == message["ticket"]]:
            del self._unreported[id]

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
                    child.reported.add(None)  # the status is the survivors'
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
