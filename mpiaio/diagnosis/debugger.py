"""pdb on any rank, with its commands from the launcher's terminal."""

import contextlib
import functools
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any

from mpiaio.runtime import process
from mpiaio.runtime.bootstrap.launched import LaunchedJob
from mpiaiod.wire import Message

_one_thread = threading.RLock()


def _ask_launcher(action: str) -> Message:
    answers: queue.SimpleQueue[Message] = queue.SimpleQueue()
    process.job().daemon().ask("debugger", answers.put, action=action)
    return answers.get()


def _has_launcher() -> bool:
    """A forked child has none. After `Finalize`, nothing would bring its answers."""
    return not process.is_finalized() and isinstance(process.job(), LaunchedJob)


class _Keyboard:
    def readline(self) -> str:
        if not _has_launcher():
            return sys.stdin.readline()
        line: bytes = _ask_launcher("read").get("line", b"")
        return line.decode(errors="replace")


@contextlib.contextmanager
def _at_terminal(debugger: Any) -> Iterator[None]:
    """A rank has the terminal from each stop until its program goes on, so ranks take turns."""
    settings = {
        "stdin": _Keyboard(),
        "use_rawinput": False,
        "nosigint": True,  # Ctrl-C reaches every rank, and is to end the job
        "prompt": f"[rank {process.job().rank}] {debugger.prompt}",
    }
    earlier = {name: getattr(debugger, name) for name in settings}
    with _one_thread:
        try:
            _ask_launcher("take")
            vars(debugger).update(settings)
            yield
        finally:
            vars(debugger).update(earlier)
            debugger.stdout.flush()
            process.job().daemon().send("debugger", action="give")


def adapt(pdb_class: Any) -> None:
    """Change the class itself, of which `breakpoint` and all of pdb's functions make one."""
    interaction = pdb_class.interaction

    @functools.wraps(interaction)
    def interact(debugger: Any, *arguments: Any) -> None:
        # One that has an input of its own, such as a socket, keeps it.
        is_ours = debugger.stdin is sys.stdin and _has_launcher()
        with _at_terminal(debugger) if is_ours else contextlib.nullcontext():
            interaction(debugger, *arguments)

    pdb_class.interaction = interact
