"""pdb on any rank, with its commands from the launcher's terminal."""

import contextlib
import functools
import io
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


class _Keyboard(io.TextIOBase):
    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        if not _has_launcher():
            return sys.__stdin__.readline() if sys.__stdin__ else ""
        line: bytes = _ask_launcher("read").get("line", b"")
        return line.decode(errors="replace")


@contextlib.contextmanager
def _turn() -> Iterator[None]:
    """A rank has the terminal from each stop until its program goes on, so ranks take turns."""
    with _one_thread:
        if isinstance(stdin := sys.stdin, _Keyboard):  # a command at the prompt has stopped again
            yield
            return
        try:
            _ask_launcher("take")
            sys.stdin = _Keyboard()  # `interact`, for one, reads from there
            yield
        finally:
            sys.stdin = stdin
            process.job().daemon().send("debugger", action="give")


@contextlib.contextmanager
def _at_terminal(debugger: Any) -> Iterator[None]:
    settings = {
        "stdin": _Keyboard(),
        # Programs often silence all ranks but one.
        "stdout": sys.__stdout__ if debugger.stdout is sys.stdout else debugger.stdout,
        "use_rawinput": False,
        "nosigint": True,  # Ctrl-C reaches every rank, and is to end the job
        "prompt": f"[rank {process.job().rank}] {debugger.prompt}",
    }
    earlier = {name: getattr(debugger, name) for name in settings}
    with _turn():
        try:
            vars(debugger).update(settings)
            yield
        finally:
            debugger.stdout.flush()
            vars(debugger).update(earlier)


def adapt(pdb_class: Any) -> None:
    """Change the class itself, of which `breakpoint` and all of pdb's functions make one."""
    interaction = pdb_class.interaction

    @functools.wraps(interaction)
    def interact(debugger: Any, *arguments: Any, **keywords: Any) -> None:
        # One that has an input of its own, such as a socket or IPython's prompt, keeps it.
        reads_stdin = debugger.stdin is sys.stdin or debugger.stdin is sys.__stdin__
        is_ours = reads_stdin and type(debugger).cmdloop is pdb_class.cmdloop and _has_launcher()
        with _at_terminal(debugger) if is_ours else contextlib.nullcontext():
            interaction(debugger, *arguments, **keywords)

    pdb_class.interaction = interact
