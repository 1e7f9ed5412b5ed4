"""One run of the launcher: a job, the jobs that it spawns, and the user's terminal."""

import errno
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial

from mpiaiod.launch.diagnosis import Diagnosis
from mpiaiod.launch.job import JobFailure, SupervisedJob
from mpiaiod.launch.node import HomeNode, Node
from mpiaiod.launch.nodes import Nodes
from mpiaiod.launch.orders import orders_for
from mpiaiod.launch.settings import Settings
from mpiaiod.launch.spawned_jobs import SpawnedJobs
from mpiaiod.launch.standard_input import StandardInput
from mpiaiod.launch.terminal import Terminal
from mpiaiod.reactor import Reactor, Timer
from mpiaiod.states import name_ranks
from mpiaiod.wire import Message

LAST_WAIT_SECONDS = 1.5  # for the daemons to answer, once every job is being ended


class Launcher:
    """Decides what concerns whole jobs: their start, their end, and the exit status."""

    def __init__(self, reactor: Reactor, home: HomeNode, settings: Settings) -> None:
        self.reactor = reactor
        self.settings = settings
        self.terminal = Terminal(reactor, self._note_output_error)
        self.interactive = os.isatty(0) and os.isatty(1)
        self.diagnosis = Diagnosis(self)
        self.spawned = SpawnedJobs(self)
        self.nodes = Nodes(self, home)
        self.jobs: dict[str, SupervisedJob] = {}
        self.input: StandardInput | None = None  # a singleton launcher has none
        self.serves_unmanaged = False  # a process that we did not start may ask us to spawn
        self.on_unmanaged_finalized: Callable[[str], object] = lambda job: None
        self.on_job_over: Callable[[], object] = lambda: None
        self._status: int | None = None
        self._interrupted = False
        self._grace: Timer | None = None  # from a SIGTERM on: when the ranks are killed

    @property
    def signalled(self) -> bool:
        """After Ctrl-C or SIGTERM, one rank's failure does not end the others: all may clean up."""
        return self._interrupted or self._grace is not None

    def run(self) -> int:
        """Gives the launcher's exit status."""
        self.reactor.on_signal(signal.SIGINT, self._interrupt)
        handlers: dict[int, Callable[[], None]] = {
            signal.SIGTERM: self.terminate,
            **{n: partial(self._end_on, n) for n in (signal.SIGHUP, signal.SIGQUIT)},
            **{n: partial(self._signal_all, n) for n in (signal.SIGUSR1, signal.SIGUSR2)},
            signal.SIGTSTP: self._suspend,
        }
        for number, handler in handlers.items():
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self.reactor.on_signal(number, handler)
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        try:
            self.reactor.run()
        finally:
            self.nodes.close()
        # Only a slow reader is left to wait for. A batch system may repeat its SIGTERM.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_IGN if self._grace else signal.SIG_DFL)
        self.report_status()
        self.diagnosis.finish()
        if not self.terminal.close(self._output_timeout()):
            self._set_status(128 + signal.SIGTERM)
        return self._status or 0  # only now, since the last write can still fail

    def _output_timeout(self) -> float | None:
        """How long to wait for a slow reader. After a SIGTERM, only the grace time can end that."""
        if self._grace is None:
            return None
        left = max(self._grace.due - time.monotonic(), 0)
        return min(left + LAST_WAIT_SECONDS, threading.TIMEOUT_MAX)

    def report_status(self) -> int:
        """Return the status so far, and print its cause if that has not been printed."""
        if self._status is None and (failure := self.spawned.first_unreported()):
            self._status = failure.status
            self.terminal.say(failure.text)
        return self._status or 0

    def submit(self, job: SupervisedJob) -> None:
        self.jobs[job.id] = job
        self.diagnosis.watch(job)
        self.start_jobs()

    def start_jobs(self) -> None:
        """A job starts nowhere until all its nodes are reached."""
        for job in list(self.jobs.values()):
            if not job.started and all(node.ready for node in job.nodes):
                self._start(job)

    def _start(self, job: SupervisedJob) -> None:
        source = None
        if job.parent is None:
            source = self.input = StandardInput(self.reactor, job, self._note_line)
        input_mode = source and ("inherited" if source.inherited else "forwarded")
        for node, order in orders_for(job, self.settings).items():
            node.link.send("start", **order, input=input_mode)
        job.started = True
        if source:
            source.start()

    def job_over(self, job: SupervisedJob) -> None:
        """Every rank has gone and its output has been passed on, so now report any failure."""
        del self.jobs[job.id]
        explained = job.on_over()
        if job.failure and job.parent is None:
            self._set_status(job.failure.status)
        unreported = job.failure_after_signal if self._grace and not job.failure else None
        if job.failure and job.failure.text:  # no text: it was ended for another job's sake
            if not explained:
                self.terminal.say(job.failure.text)
            if job.parent is not None:
                text = f"spawned job {job.id} failed, and no call reported that to its parent"
                unreported = job.failure._replace(text=text)
        if job.parent is not None:
            self.spawned.job_over(job, unreported)
        elif unreported and self._status is None:
            self._status = unreported.status
            self.terminal.say(unreported.text)
        self.spawned.parent_gone(job.id)
        self.on_job_over()
        self._stop_if_done()

    def unmanaged_ended(self, job: str, failed: bool) -> None:
        self.serves_unmanaged = False
        if failed and not self._grace:
            self.spawned.end_children_of(job)
        self.spawned.parent_gone(job)
        self._stop_if_done()

    def node_lost(self, node: Node, text: str) -> None:
        if node is self.nodes.home:
            self.serves_unmanaged = False
        for job in list(self.jobs.values()):
            job.node_lost(node, text)
            for rank in job.ranks:
                if rank.node is node:  # the launcher's node has a copy of the rank's names
                    self.nodes.home.link.send("left", job=job.id, rank=rank.number)
        self._stop_if_done()

    def terminate(self) -> None:
        """Pass SIGTERM on. Repeats count once: every daemon may report the same signal."""
        if self._grace:
            return
        self._grace = self.reactor.call_later(self.settings.grace, self._end_grace)
        for job in list(self.jobs.values()):
            if not job.gets_signals:
                continue
            if job.started:
                job.tell_daemons("terminate")
            else:
                job.fail(JobFailure(128 + signal.SIGTERM, "the job got SIGTERM before it started"))

    def give_up(self, status: int, text: str) -> None:
        """Say why, and end every job."""
        self._set_status(status)
        self.terminal.say(text)
        self._end_all()

    def _set_status(self, status: int) -> None:
        if self._status is None:
            self._status = status

    def _stop_if_done(self) -> None:
        if not self.jobs and not self.serves_unmanaged:
            self.reactor.stop()

    def _note_line(self) -> None:
        if self.interactive:
            self.terminal.note_echoed_line()

    def _signal_all(self, number: int) -> None:
        for job in self.jobs.values():
            if job.gets_signals or number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
                job.tell_daemons("signal", number=number)

    def _end_all(self) -> None:
        self.serves_unmanaged = False
        for job in list(self.jobs.values()):
            job.fail(JobFailure(1, ""))
        self.reactor.call_later(LAST_WAIT_SECONDS, self.reactor.stop)
        self._stop_if_done()

    def _interrupt(self) -> None:
        if self._grace:
            self._set_status(128 + signal.SIGINT)
        if self.signalled:
            self._signal_all(signal.SIGKILL)
            self._end_all()
            return
        self._interrupted = True
        if not any(job.failure for job in self.jobs.values() if job.parent is None):
            self._set_status(128 + signal.SIGINT)
        self._signal_all(signal.SIGINT)
        for job in list(self.jobs.values()):
            if job.gets_signals and not job.started:
                job.fail(JobFailure(128 + signal.SIGINT, "interrupted"))

    def _end_grace(self) -> None:
        late = [
            name_ranks(numbers) + ("" if job.parent is None else f" of spawned job {job.id}")
            for job in self.jobs.values()
            if (numbers := [rank.number for rank in job.ranks if not rank.exited])
        ]
        if late:
            self._signal_all(signal.SIGKILL)
            cause = f"still running {self.settings.grace:g} s after SIGTERM (see --grace)"
            self.give_up(128 + signal.SIGTERM, f"killed {' and '.join(late)}: {cause}")
        elif self.serves_unmanaged:  # the parent has survived the signal, and may spawn again
            self._grace = None

    def _end_on(self, number: int) -> None:
        self.give_up(128 + number, f"ending the job on {signal.Signals(number).name}")

    def _note_output_error(self, error: OSError) -> None:
        """From the terminal's thread. A job whose output is lost should not run on, or succeed."""
        self._set_status(128 + signal.SIGPIPE if error.errno == errno.EPIPE else 1)
        self.reactor.call_soon(self._end_all)

    def _suspend(self) -> None:
        """Ctrl-Z stops the ranks too, and the daemons must not miss our heartbeats meanwhile."""
        links = [node.link for node in self.nodes.all() if node.ready]
        unanswered = len(links)

        def heard(answer: Message) -> None:
            nonlocal unanswered
            unanswered -= 1
            if not unanswered:
                os.kill(os.getpid(), signal.SIGSTOP)
                for link in links:
                    link.send("suspended", suspended=False)
                self._signal_all(signal.SIGCONT)

        self._signal_all(signal.SIGSTOP)
        for link in links:
            link.ask("suspended", heard, suspended=True)
