"""`breakpoint()` on any rank: pdb, with its commands from the launcher's terminal."""

import pdb
import queue
import sys
import threading
from typing import Any

from mpiaio.runtime import process
from mpiaiod.wire import Message

_one_thread = threading.RLock()


def _ask_launcher(action: str) -> Message:
    answers: queue.SimpleQueue[Message] = queue.SimpleQueue()
    process.job().daemon().ask("debugger", answers.put, action=action)
    return answers.get()


class _Keyboard:
    def readline(self) -> str:
        if process.is_finalized():  # nothing would bring the answer any more
            return sys.stdin.readline()
        line: bytes = _ask_launcher("read").get("line", b"")
        return line.decode(errors="replace")


class _RankDebugger(pdb.Pdb):
    """Has the terminal from each stop until the program goes on, so that ranks take turns."""

    def __init__(self) -> None:
        keyboard: Any = _Keyboard()
        super().__init__(stdin=keyboard, stdout=sys.__stdout__, nosigint=True)
        self.prompt = f"[rank {process.job().rank}] (Pdb) "

    def interaction(self, *arguments: Any) -> None:
        if process.is_finalized():
            return super().interaction(*arguments)
        with _one_thread:
            try:
                _ask_launcher("take")
                super().interaction(*arguments)
            finally:
                self.stdout.flush()
                process.job().daemon().send("debugger", action="give")


def debugger_for(is_launched: bool, *, header: str | None = None) -> pdb.Pdb:
    debugger = _RankDebugger() if is_launched else pdb.Pdb()
    if header is not None:
        debugger.message(header)
    return debugger
