"""The daemon's end of its link with a launcher. The launcher's jobs do not outlive it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiaiod.link import Link
from mpiaiod.server.name_files import Owner
from mpiaiod.server.part import Part
from mpiaiod.wire import NAME_OPS, Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon

# Output that the launcher has not yet written. Stopping here, and not at a full socket, keeps
# the link free for signals and heartbeats while the user's pager waits.
OUTPUT_WINDOW = 1 << 20


class Launcher:
    """Carries out one launcher's orders."""

    def __init__(self, daemon: Daemon, link: Link, remote: bool) -> None:
        self.daemon = daemon
        self.link = link
        self.remote = remote
        self.parts: dict[str, Part] = {}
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
            "signal": lambda message: self.parts[message["job"]].signal(message["number"]),
            "end": lambda message: self.parts[message["job"]].end(message["spare"]),
            "terminate": lambda message: self.parts[message["job"]].terminate(),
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
        for part in self.parts.values():
            part.in_grace = True
        self.link.send("sigterm")

    def closed(self) -> None:
        while self.parts:
            self.parts.popitem()[1].close()
        for owner in list(self._name_owners):
            self._forget_names(owner)

    def _count_output(self, size: int) -> None:
        self._unwritten += size
        if self.wants_output != (self._unwritten < OUTPUT_WINDOW):
            self.wants_output = not self.wants_output
            for part in self.parts.values():
                for slot in part.slots.values():
                    slot.process.read_output(self.wants_output)

    def _start(self, order: Message) -> None:
        part = Part(self, order)
        self.parts[part.id] = part
        for rank, appnum, cpus in order["ranks"]:
            part.start(rank, appnum, cpus)
        pids = [(rank, slot.process.pid) for rank, slot in part.slots.items()]
        self.daemon.log(f"job {part.id} started {len(pids)} ranks of {part.programs[0]['command']}")
        self.link.send("started", job=part.id, pids=pids)

    def _hand_out_cards(self, message: Message) -> None:
        for slot in self.parts[message["job"]].slots.values():
            if slot.member:
                slot.member.hand_cards(message["cards"])

    def _feed(self, request: Message) -> None:
        part = self.parts.get(request["job"])
        if part and part.input_pipe and request["data"]:
            part.input_pipe.feed(request["data"], lambda size: self.link.reply(request, size=size))
            return
        if part and part.input_pipe:
            part.input_pipe.end()
        self.link.reply(request)

    def _drain(self, request: Message) -> None:
        part = self.parts.get(request["job"])
        if part and (slot := part.slots.get(request["rank"])):
            slot.process.drain()
        self.link.reply(request)

    def _take_line(self, request: Message) -> None:
        part = self.parts.get(request["job"])
        if part and part.input_pipe:
            part.input_pipe.take_line(lambda line: self.link.reply(request, line=line))
        else:
            self.link.reply(request)

    def _ask_rank(self, request: Message) -> None:
        part = self.parts.get(request["job"])
        slot = part.slots.get(request["rank"]) if part else None
        if slot and slot.member:
            self.link.forward({"op": request["question"], "id": request["id"]}, slot.member.link)
        else:
            self.link.reply(request)

    def _drop(self, message: Message) -> None:
        self.parts.pop(message["job"]).close()
        self.link.reply(message)

    def _note_suspension(self, message: Message) -> None:
        self.link.patient = message["suspended"]
        self.link.reply(message)

    def _serve_names(self, request: Message) -> None:
        owner = (request["job"], request["rank"])
        self._name_owners.add(owner)
        self.daemon.names.serve(owner, request, lambda answer: self.link.reply(request, **answer))

    def _forget_names(self, owner: Owner) -> None:
        self._name_owners.discard(owner)
        self.daemon.names.forget(owner)
