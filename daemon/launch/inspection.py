"""Asking a job's ranks what they do: for `mpiaio inspect`, for a timeout, and to find deadlocks."""

from collections.abc import Callable
from functools import partial

from mpiaiod import deadlock, states
from mpiaiod.launch.job import JobFailure, SupervisedJob
from mpiaiod.launch.rank import Rank
from mpiaiod.link import Handler, ask_each
from mpiaiod.wire import Message

ANSWER_SECONDS = 2.0


def _ask(question: str, rank: Rank, answered: Handler) -> None:
    rank.node.link.ask("question", answered, job=rank.job.id, rank=rank.number, question=question)


def _known_state(rank: Rank) -> Message | None:
    """The state of a rank that cannot be asked."""
    if rank.exited:
        return states.only_fact("has exited")
    if rank.ended_well:
        return states.only_fact("has left MPI, but is still running")
    if rank.card is None:
        return states.only_fact("has not started MPI")
    if not rank.job.joined:
        return states.only_fact("waits for the other ranks to start MPI")
    return None


def survey(job: SupervisedJob, finished: Callable[[dict[int, Message]], object]) -> None:
    """Call back with a report for each rank, once all have answered or have had their time."""
    reports = {rank.number: state for rank in job.ranks if (state := _known_state(rank))}

    def finish(answers: dict[Rank, Message]) -> None:
        for rank in asked:
            if "facts" in answers.get(rank, ()):
                reports[rank.number] = answers[rank]
            else:
                reports[rank.number] = _known_state(rank) or states.silent(rank.node.name, rank.pid)
        finished(reports)

    asked = [rank for rank in job.ranks if rank.number not in reports]
    ask_each(job.launcher.reactor, asked, partial(_ask, "report"), ANSWER_SECONDS, finish)


class DeadlockWatch:
    """Polls a job's ranks for their marks. It ends a deadlocked job, and reports a stalled one.

    While one rank is known to be active, only that one is asked, so a busy job hardly notices.

    Args:
        watches: Those of all the launch's jobs, by id. This one is there while its job runs.
    """

    def __init__(
        self, job: SupervisedJob, limits: deadlock.Limits, watches: dict[str, "DeadlockWatch"]
    ) -> None:
        self._job, self._limits, self._watches = job, limits, watches
        self._detector = deadlock.QuiescenceDetector(limits)
        self._active = job.ranks[0]
        self._marks: dict[int, deadlock.Mark | None] = {}
        self._unheard = 0
        watches[job.id] = self
        self._wait()

    def _wait(self) -> None:
        self._job.launcher.reactor.call_later(self._detector.interval, self._begin)

    def _begin(self) -> None:
        job = self._job
        if job.failure or job.id not in job.launcher.jobs:
            del self._watches[job.id]
        # The death of a rank that has raised an exception is about to move the others.
        elif not job.joined or any(rank.has_raised and not rank.exited for rank in job.ranks):
            self._wait()
        elif self._active.exited:
            self._ask_all()
        else:
            _ask("mark", self._active, self._heard_active)

    def _heard_active(self, answer: Message) -> None:
        if deadlock.mark_in(answer) is None:
            self._judge([])
        else:
            self._ask_all()

    def _ask_all(self) -> None:
        running = [rank for rank in self._job.ranks if not rank.exited]
        self._marks, self._unheard = dict.fromkeys(rank.number for rank in running), len(running)
        for rank in running:
            _ask("mark", rank, partial(self._heard, rank))
        if not running:
            self._judge([])

    def _heard(self, rank: Rank, answer: Message) -> None:
        """A rank that is stopped holds the round up, which is right: it may go on at any time."""
        self._marks[rank.number] = mark = deadlock.mark_in(answer)
        if mark is None:
            self._active = rank
        self._unheard -= 1
        if not self._unheard:
            marks = [mark for mark in self._marks.values() if mark is not None]
            self._judge(marks if len(marks) == len(self._marks) else [])

    def _judge(self, marks: list[deadlock.Mark]) -> None:
        self._detector.take_round(marks)
        if self._detector.proves_deadlock():
            survey(self._job, self._end_job)
        elif self._partners_have_stalled() and self._detector.claim_stall():
            survey(self._job, self._report_stall)
        self._wait()

    def _partners_have_stalled(self) -> bool:
        """Whether all jobs that it can reach have. One of another launch may be computing."""
        seen, unseen = set(), {self._job.id}
        while unseen:
            seen.add(job := unseen.pop())
            if job not in self._watches or not self._watches[job]._detector.has_stalled():
                return False
            unseen |= self._watches[job]._detector.other_jobs - seen
        return True

    def _whose(self) -> str:
        return "" if self._job.parent is None else f"spawned job {self._job.id}: "

    def _end_job(self, reports: dict[int, Message]) -> None:
        text = self._whose() + states.describe_deadlock(reports)
        self._job.fail(JobFailure(deadlock.STATUS, text))

    def _report_stall(self, reports: dict[int, Message]) -> None:
        if self._detector.is_new_place(reports):
            text = self._whose() + states.describe_stall(reports, self._limits.stall)
            self._job.launcher.terminal.say(text)
