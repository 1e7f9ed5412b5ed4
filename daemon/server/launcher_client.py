"""The daemon's end of its link with a launcher. The launcher's jobs do not outlive it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiaiod.link import ControlLink
from mpiaiod.server.local_job import LocalJob
from mpiaiod.server.name_files import Owner
from mpiaiod.wire import NAME_OPS, Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon

# Output that the launcher has not yet written. Stopping here, and not at a full socket, keeps
# the link free for signals and heartbeats while the user's pager waits.
OUTPUT_WINDOW = 1 << 20


class LauncherClient:
    """Carries out one launcher's orders."""

    def __init__(self, daemon: Daemon, link: ControlLink, remote: bool) -> None:
        self.daemon = daemon
        self.link = link
        self.remote = remote
        self.local_jobs: dict[str, LocalJob] = {}
        self.wants_output = True
        self._unwritten = 0
        self._name_owners: set[Owner] = set()  # ranks on other nodes
        link.handlers = {
            "start": self._start,
            "cards": self._hand_out_cards,
            "input": self._feed,
            "take_line": self._take_line,
            "question": self._ask_rank,
            "written": lambda message: self._count_output(-message["size"]),
            "signal": lambda message: self.local_jobs[message["job"]].signal(message["number"]),
            "end": lambda message: self.local_jobs[message["job"]].end(message["spare"]),
            "terminate": lambda message: self.local_jobs[message["job"]].terminate(),
            "end_rank": lambda message: self.local_jobs[message["job"]].end_rank(message["rank"]),
            "died": lambda message: self.local_jobs[message["job"]].note_death(message["rank"]),
            "drain": self._drain,
            "drop": self._drop,
            "suspended": self._note_suspension,
            "left": lambda message: self._forget_names((message["job"], message["rank"])),
            **dict.fromkeys(NAME_OPS, self._serve_names),
        }
        if remote:
            link.start_heartbeat()

    def output(self, job: str, rank: int, stream: int, data: bytes) -> None:
        self.link.send("output", job=job, rank=rank, stream=stream, data=data)
        self._count_output(len(data))

    def report_sigterm(self) -> None:
        """The daemon got one, which counts as if the launcher had."""
        for local_job in self.local_jobs.values():
            local_job.in_grace = True
        self.link.send("sigterm")

    def closed(self) -> None:
        while self.local_jobs:
            self.local_jobs.popitem()[1].close()
        for owner in list(self._name_owners):
            self._forget_names(owner)

    def _count_output(self, size: int) -> None:
        self._unwritten += size
        if self.wants_output != (self._unwritten < OUTPUT_WINDOW):
            self.wants_output = not self.wants_output
            for local_job in self.local_jobs.values():
                for local_rank in local_job.ranks.values():
                    local_rank.process.read_output(self.wants_output)

    def _start(self, order: Message) -> None:
        local_job = LocalJob(self, order)
        self.local_jobs[local_job.id] = local_job
        for rank, appnum, cpus in order["ranks"]:
            local_job.start(rank, appnum, cpus)
        pids = [(rank, local_rank.process.pid) for rank, local_rank in local_job.ranks.items()]
        self.daemon.log(
            f"job {local_job.id} started {len(pids)} ranks of {local_job.programs[0]['command']}"
        )
        self.link.send("started", job=local_job.id, pids=pids)

    def _hand_out_cards(self, message: Message) -> None:
        for local_rank in self.local_jobs[message["job"]].ranks.values():
            if local_rank.client:
                local_rank.client.hand_cards(message["cards"])

    def _feed(self, request: Message) -> None:
        local_job = self.local_jobs.get(request["job"])
        if local_job and local_job.input_pipe and request["data"]:
            local_job.input_pipe.feed(
                request["data"], lambda size: self.link.reply(request, size=size)
            )
            return
        if local_job and local_job.input_pipe:
            local_job.input_pipe.end()
        self.link.reply(request)

    def _drain(self, request: Message) -> None:
        local_job = self.local_jobs.get(request["job"])
        if local_job and (local_rank := local_job.ranks.get(request["rank"])):
            local_rank.process.drain()
        self.link.reply(request)

    def _take_line(self, request: Message) -> None:
        local_job = self.local_jobs.get(request["job"])
        if local_job and local_job.input_pipe:
            local_job.input_pipe.take_line(lambda line: self.link.reply(request, line=line))
        else:
            self.link.reply(request)

    def _ask_rank(self, request: Message) -> None:
        local_job = self.local_jobs.get(request["job"])
        local_rank = local_job.ranks.get(request["rank"]) if local_job else None
        if local_rank and local_rank.client:
            self.link.forward(
                {"op": request["question"], "id": request["id"]}, local_rank.client.link
            )
        else:
            self.link.reply(request)

    def _drop(self, message: Message) -> None:
        self.local_jobs.pop(message["job"]).close()
        self.link.reply(message)

    def _note_suspension(self, message: Message) -> None:
        self.link.peer_suspended = message["suspended"]
        self.link.reply(message)

    def _serve_names(self, request: Message) -> None:
        owner = (request["job"], request["rank"])
        self._name_owners.add(owner)
        self.daemon.names.serve(owner, request, lambda answer: self.link.reply(request, **answer))

    def _forget_names(self, owner: Owner) -> None:
        self._name_owners.discard(owner)
        self.daemon.names.forget(owner)
