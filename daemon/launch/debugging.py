"""Sharing the terminal among the ranks that have stopped at a breakpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiaiod.launch.rank import Rank
from mpiaiod.launch.terminal import PROMPT_HOLD_SECONDS
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher


class Debuggers:
    """The debuggers of stopped ranks, which take turns to read the launcher's standard input."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._queue: list[tuple[Rank, Message]] = []  # the first has its turn

    def serve(self, rank: Rank, request: Message) -> None:
        if request["action"] == "take":
            self._queue.append((rank, request))
            if len(self._queue) == 1:
                rank.node.link.reply(request)
        elif request["action"] == "read":
            self._read_line(rank, request)
        else:
            self.release(rank)

    def release(self, rank: Rank) -> None:
        had_turn = bool(self._queue) and self._queue[0][0] is rank
        self._queue = [entry for entry in self._queue if entry[0] is not rank]
        if had_turn and self._queue:
            successor, request = self._queue[0]
            successor.node.link.reply(request)

    def _read_line(self, rank: Rank, request: Message) -> None:
        def deliver(line: bytes) -> None:
            rank.node.link.reply(request, line=line)

        self._launcher.reactor.call_later(PROMPT_HOLD_SECONDS, rank.flush)
        if self._launcher.input:
            self._launcher.input.take_line(deliver)
        else:
            deliver(b"")
