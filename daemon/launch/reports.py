"""What a daemon tells or asks the launcher, for itself or for a rank."""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaiod.launch.job import JobFailure
from mpiaiod.launch.node import Node
from mpiaiod.launch.rank import Rank
from mpiaiod.launch.spawning import spawn
from mpiaiod.link import Handler
from mpiaiod.wire import NAME_OPS, Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher

ACKNOWLEDGE_EVERY = 1 << 17  # bytes of output; well under the daemon's window


class Reports:
    """Handles the messages from one node."""

    def __init__(self, launcher: Launcher, node: Node) -> None:
        self._launcher = launcher
        self._node = node
        self._unacknowledged = 0

    def handlers(self) -> dict[str, Handler]:
        launcher, node, about = self._launcher, self._node, self._about_rank
        return {
            "started": self._note_pids,
            "output": self._write_output,
            "exited": about(lambda r, m: r.job.rank_exited(r, m["code"], m["exec_error"])),
            "card": about(lambda rank, message: rank.job.take_card(rank, message["card"])),
            "failed": about(self._note_exception),
            "abort": about(lambda rank, message: rank.job.rank_aborted(rank, message["code"])),
            "finalized": about(self._note_finalized),
            "leaving": about(self._note_leaving),
            "vanishing": about(lambda rank, message: rank.job.rank_vanishing(rank)),
            "confirm": about(self._confirm),
            "left": self._note_departure,
            "spawn": lambda request: spawn(launcher, node, request),
            "release": about(self._release),
            "unmanaged_ended": lambda message: launcher.unmanaged_ended(
                message["job"], message["failed"]
            ),
            "unmanaged_finalized": lambda message: launcher.on_unmanaged_finalized(message["job"]),
            "acknowledged": launcher.spawned.acknowledge,
            "signal_job": launcher.spawned.signal,
            "wait_job": lambda request: launcher.spawned.wait(node, request),
            "abandon": launcher.spawned.abandon,
            "describe": self._describe,
            "kill": self._kill,
            "sigterm": lambda message: launcher.terminate(),
            "inspect": lambda request: launcher.diagnosis.inspect(node, request),
            "recorded": about(launcher.diagnosis.take_batch),
            "debugger": about(launcher.diagnosis.debuggers.serve),
            **dict.fromkeys(NAME_OPS, lambda m: node.link.forward(m, launcher.nodes.home.link)),
        }

    def _about_rank(self, handle: Callable[[Rank, Message], object]) -> Handler:
        def handler(message: Message) -> None:
            if job := self._launcher.jobs.get(message["job"]):
                handle(job.ranks[message["rank"]], message)

        return handler

    def _note_pids(self, message: Message) -> None:
        for number, pid in message["pids"]:
            self._launcher.jobs[message["job"]].ranks[number].pid = pid

    def _write_output(self, message: Message) -> None:
        job = self._launcher.jobs[message["job"]]
        job.ranks[message["rank"]].output(message["stream"], message["data"])
        self._unacknowledged += len(message["data"])
        if self._unacknowledged >= ACKNOWLEDGE_EVERY:
            size, self._unacknowledged = self._unacknowledged, 0
            self._launcher.terminal.when_written(lambda: self._node.link.send("written", size=size))

    def _confirm(self, asker: Rank, request: Message) -> None:
        peer = asker.job.ranks[request["peer"]]
        peer.when_ended(lambda: self._node.link.reply(request, finished=peer.ended_well))

    def _note_leaving(self, rank: Rank, message: Message) -> None:
        rank.is_leaving = True
        rank.job.missed.update(message["missed"])

    def _note_exception(self, rank: Rank, message: Message) -> None:
        rank.job.missed.update(message["missed"])
        rank.job.rank_raised(rank)

    def _note_finalized(self, rank: Rank, message: Message) -> None:
        rank.end_well()
        self._forget_names(message)

    def _forget_names(self, message: Message) -> None:
        if self._node is not (home := self._launcher.nodes.home):
            home.link.send("left", job=message["job"], rank=message["rank"])

    def _note_departure(self, message: Message) -> None:
        if job := self._launcher.jobs.get(message["job"]):
            job.rank_left(job.ranks[message["rank"]])
            self._launcher.diagnosis.rank_left(job.ranks[message["rank"]])
        self._forget_names(message)

    def _release(self, rank: Rank, request: Message) -> None:
        rank.disconnected = True
        self._node.link.reply(request)

    def _describe(self, request: Message) -> None:
        jobs = [job.describe() for job in self._launcher.jobs.values()]
        self._node.link.reply(request, jobs=jobs)

    def _kill(self, message: Message) -> None:
        if job := self._launcher.jobs.get(message["job"]):
            job.fail(JobFailure(128 + signal.SIGTERM, f"job {job.id} was ended by `mpiaio kill`"))
