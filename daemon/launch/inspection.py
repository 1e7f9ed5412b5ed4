"""Asking a job's ranks what they do: for `mpiaio inspect`, for a timeout, and to find deadlocks."""

from collections.abc import Callable

from mpiaiod import deadlock, states
from mpiaiod.launch.job import JobFailure, SupervisedJob
from mpiaiod.launch.rank import Rank
from mpiaiod.wire import Message

ANSWER_SECONDS = 2.0


def _ask(rank: Rank, question: str, answered: Callable[[Message], object]) -> None:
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
    unheard = {rank for rank in job.ranks if rank.number not in reports}

    def finish() -> None:
        timer.cancel()
        for rank in job.ranks:
            if rank.number not in reports:
                reports[rank.number] = _known_state(rank) or states.silent(rank.node.name, rank.pid)
        unheard.clear()
        finished(reports)

    def ask(rank: Rank) -> None:
        def answered(answer: Message) -> None:
            if rank in unheard:
                unheard.remove(rank)
                if "facts" in answer:
                    reports[rank.number] = answer
                if not unheard:
                    finish()

        _ask(rank, "report", answered)

    timer = job.launcher.reactor.call_later(ANSWER_SECONDS if unheard else 0, finish)
    for rank in list(unheard):
        ask(rank)


class DeadlockWatch:
    """Polls a job's ranks for their progress counters, and ends the job if it is deadlocked.

    While one rank is known to be active, only that one is asked, so a busy job hardly notices.
    """

    def __init__(self, job: SupervisedJob, seconds: float) -> None:
        self._job = job
        self._detector = deadlock.QuiescenceDetector(seconds)
        self._active = job.ranks[0]
        self._counters: dict[int, object] = {}
        self._unheard = 0
        self._wait()

    def _wait(self) -> None:
        self._job.launcher.reactor.call_later(self._detector.interval, self._begin)

    def _begin(self) -> None:
        job = self._job
        if job.failure or job.id not in job.launcher.jobs:
            return
        # The death of a rank that has raised an exception is about to move the others.
        if not job.joined or any(rank.has_raised and not rank.exited for rank in job.ranks):
            self._wait()
        elif self._active.exited:
            self._ask_all()
        else:
            _ask(self._active, "mark", self._heard_active)

    def _heard_active(self, answer: Message) -> None:
        if answer.get("mark") is None:
            self._judge(None)
        else:
            self._ask_all()

    def _ask_all(self) -> None:
        running = [rank for rank in self._job.ranks if not rank.exited]
        self._counters, self._unheard = {}, len(running)
        for rank in running:
            _ask(rank, "mark", lambda answer, rank=rank: self._heard(rank, answer))  # type: ignore[misc]

    def _heard(self, rank: Rank, answer: Message) -> None:
        """A rank that is stopped holds the round up, which is right: it may go on at any time."""
        self._counters[rank.number] = counter = answer.get("mark")
        if counter is None:
            self._active = rank
        self._unheard -= 1
        if not self._unheard:
            self._judge(None if None in self._counters.values() else self._counters)

    def _judge(self, counters: object) -> None:
        if self._detector.proves_deadlock(counters):
            survey(self._job, self._end_job)
        else:
            self._wait()

    def _end_job(self, reports: dict[int, Message]) -> None:
        whose = "" if self._job.parent is None else f"spawned job {self._job.id}: "
        self._job.fail(JobFailure(deadlock.STATUS, whose + states.describe_deadlock(reports)))
