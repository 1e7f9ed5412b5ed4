"""The daemon's end of its link with an MPI process."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from mpiaiod import places
from mpiaiod.link import ControlLink, Handler
from mpiaiod.server import pidfds
from mpiaiod.server.name_files import Owner
from mpiaiod.wire import NAME_OPS, Message, Refusal

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon
    from mpiaiod.server.launcher_client import LauncherClient

# The ops that the launcher handles. They are forwarded with the sender's job and rank added.
FOR_LAUNCHER = (
    *("confirm", "failed", "abort", "spawn", "release", "acknowledged"),
    *("signal_job", "wait_job", "abandon", "leaving", "recorded", "debugger"),
)


class RankClient:
    """An MPI process. Its names, and its sockets, whose paths begin with `prefix`, die with it."""

    def __init__(
        self,
        daemon: Daemon,
        link: ControlLink,
        pid: int,
        owner: Owner,
        prefix: str,
        launcher: LauncherClient | None,
    ) -> None:
        self.daemon = daemon
        self.link = link
        self.pid = pid
        self.owner = owner
        self.prefix = prefix
        self.launcher = launcher
        self._exchange: Message | None = None
        self._threads: list[int] = []  # pidfds
        self.handlers: dict[str, Handler] = {
            "card": self._take_card,
            "finalized": self._note_finalized,
            "threads": self._watch_threads,
            **dict.fromkeys(FOR_LAUNCHER, self._forward),
            **dict.fromkeys(NAME_OPS, self._serve_names),
        }
        link.handlers = self.handlers

    def hand_cards(self, cards: list[bytes | None]) -> None:
        if self._exchange:
            self.link.reply(self._exchange, cards=cards)
            self._exchange = None

    def closed(self) -> None:
        self._unwatch_threads()
        places.remove_starting_with(self.prefix)
        self.daemon.names.forget(self.owner)
        self.tell_launcher("left")

    def tell_launcher(self, op: str, **fields: object) -> None:
        if self.launcher:
            self.launcher.link.send(op, job=self.owner[0], rank=self.owner[1], **fields)

    def _take_card(self, request: Message) -> None:
        self._exchange = request
        self.tell_launcher("card", card=request["card"])

    def _watch_threads(self, message: Message) -> None:
        """Linux reports a process's end, and closes its sockets, only once its memory is freed.

        That takes milliseconds, or seconds for a large process. But only its last thread waits for
        it, so of two threads one ends at once.
        """
        if message["pid"] == self.pid:  # else its ids are those of another namespace
            opened = (pidfds.open_pidfd(thread, pidfds.THREAD) for thread in message["threads"])
            self._threads = [pidfd for pidfd in opened if pidfd is not None]
        for pidfd in self._threads:
            self.daemon.reactor.on_readable(pidfd, self._note_thread_end)

    def _note_thread_end(self) -> None:
        self._unwatch_threads()
        while self.link.receive():  # it may have said that it is leaving
            pass
        self.tell_launcher("vanishing")

    def _unwatch_threads(self) -> None:
        while self._threads:
            self.daemon.reactor.on_readable(pidfd := self._threads.pop(), None)
            os.close(pidfd)

    def _note_finalized(self, message: Message) -> None:
        self.daemon.names.forget(self.owner)
        self._forward(message)

    def _forward(self, message: Message) -> None:
        if not self.launcher:
            raise Refusal("this process has no launcher")
        self.link.forward(message, self.launcher.link, job=self.owner[0], rank=self.owner[1])

    def _serve_names(self, request: Message) -> None:
        """Names are kept here, and also at the launcher's node, where all of a job finds them."""
        names = self.daemon.names
        if not (self.launcher and self.launcher.remote):
            names.serve(self.owner, request, lambda answer: self.link.reply(request, **answer))
            return
        upstream = self.launcher.link
        fields = {**request, "job": self.owner[0], "rank": self.owner[1]}
        fields.pop("id", None)
        answers: list[Message] = []

        def looked_up(answer: Message) -> None:
            answers.append(answer)
            found = [answer for answer in answers if "error" not in answer]
            if (found and found[0] is answer) or (not found and len(answers) == 2):
                self.link.reply(request, **answer)
                self._serve_names({"op": "withdraw", "ticket": request["ticket"]})

        def done_there(answer: Message) -> None:
            if "error" in answer and request["op"] == "publish":
                names.serve(self.owner, {**request, "op": "unpublish"}, lambda answer: None)
            self.link.reply(request, **answer)

        def done_here(answer: Message) -> None:
            if "error" in answer:
                self.link.reply(request, **answer)
            else:
                upstream.ask(answered=done_there, **fields)

        if request["op"] == "lookup":
            upstream.ask(answered=looked_up, **fields)
            names.serve(self.owner, request, looked_up)
        else:
            names.serve(self.owner, request, done_here)
