"""One process that the daemon starts, with its pipes and its process group."""

import contextlib
import fcntl
import os
import signal
from collections.abc import Callable
from typing import NoReturn

from mpiaiod import context as contexts
from mpiaiod.context import ExecContext
from mpiaiod.reactor import Reactor, read_some
from mpiaiod.wire import Refusal

NOT_FOUND = 127
NOT_RUNNABLE = 126
_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def _execute(command: list[str], search: list[str], context: ExecContext) -> NoReturn:
    """Replace this process. A Python script needs neither a #! line nor an execute bit."""
    environment = context["environment"]
    name = command[0]
    is_script = name.endswith(".py")
    path = os.get_exec_path(environment)
    directories = [*search, "", *path] if is_script else [*search, *path, ""]
    candidates = [name] if "/" in name else [os.path.join(d, name) for d in directories]
    found = [candidate for candidate in candidates if os.path.isfile(candidate)]
    if not found:
        os.stat(name)  # raises the exact cause, unless it is a directory
        found = [name]
    if is_script:
        os.execve(context["python"], [context["python"], found[0], *command[1:]], environment)
    program = next((file for file in found if os.access(file, os.X_OK)), found[0])
    # Python finds its installation from its own name, which must then lead to it.
    os.execve(program, [name if name in candidates else program, *command[1:]], environment)


def _lead_process_group() -> None:
    """Lead a process group, but stay in the daemon's session, which has no controlling terminal.

    Linux schedules each session as a group of its own (see autogroup in sched(7)). Ranks in
    different ones hardly yield to each other, and are spread unevenly over the cores.
    """
    os.setpgid(0, 0)


def _arm_lifeline(lifeline: int) -> None:
    """Have the kernel kill this process group when the pipe's other end closes.

    Unlike a parent-death signal, that reaches grandchildren. Unlike a thread that watches, it
    needs nothing from the program.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.set_inheritable(lifeline, True)


def _bind(cpus: list[int]) -> None:
    """The kernel leaves out the processors that we may not use, and fails only if none is left."""
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, cpus)
    if missing := set(cpus) - os.sched_getaffinity(0):
        raise ValueError(f"it is bound to processor {min(missing)}, which it cannot use")


def _run_child(
    command: list[str],
    search: list[str],
    context: ExecContext,
    cpus: list[int],
    streams: list[int | None],
    lifeline: int,
    exec_errors: int,
) -> NoReturn:
    status = NOT_RUNNABLE
    try:
        _lead_process_group()
        _arm_lifeline(lifeline)
        for target, fd in enumerate(streams):
            os.dup2(os.open(os.devnull, os.O_RDONLY) if fd is None else fd, target)
            os.set_inheritable(target, True)  # dup2 does not if the two are the same
        for number in _CATCHABLE:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        contexts.enter(context)
        if cpus:
            _bind(cpus)
        _execute(command, search, context)
    except Exception as error:
        if isinstance(error, FileNotFoundError | Refusal):
            status = NOT_FOUND
        cause = error.strerror if isinstance(error, OSError) else error
        os.write(exec_errors, os.fsencode(str(cause))[:2048])
    finally:
        os._exit(status)


class Process:
    """A child in a process group of its own, which cannot outlive this object or the daemon."""

    def __init__(
        self,
        reactor: Reactor,
        command: list[str],
        search: list[str],
        context: ExecContext,
        cpus: list[int],
        stdin: int | None,
        on_output: Callable[[int, bytes], None],
    ) -> None:
        self._reactor = reactor
        self._on_output = on_output
        opened: list[int] = []
        # A signal for the child must not run the daemon's handler in it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _CATCHABLE)
        try:
            for _ in range(4):
                opened += os.pipe()
            out, stdout, err, stderr, lifeline, hold, exec_errors, exec_errors_writer = opened
            if not (pid := os.fork()):
                streams = [stdin, stdout, stderr]
                _run_child(command, search, context, cpus, streams, lifeline, exec_errors_writer)
        except OSError:
            for fd in opened:
                os.close(fd)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for fd in (stdout, stderr, exec_errors_writer):
            os.close(fd)
        self.pid = pid
        self.running = True
        self._exec_errors = exec_errors
        self._lifeline = (hold, lifeline)  # we keep a reader, as the program may close its own
        self._outputs = {out: 1, err: 2}
        for fd in (out, err, exec_errors):
            os.set_blocking(fd, False)

    def read_output(self, wanted: bool) -> None:
        """Start or stop reading. Left unread, the pipes fill and hold the process up."""
        for fd in self._outputs:
            self._watch(fd, wanted)

    def drain(self) -> None:
        """Pass on what the pipes hold, but do not chase a descendant that keeps writing."""
        for fd in list(self._outputs):
            for _ in range(16):
                if not self._read(fd):
                    break

    def signal(self, number: int) -> None:
        if self.running:  # once it is reaped, its number can be someone else's
            with contextlib.suppress(PermissionError):
                try:
                    os.killpg(self.pid, number)
                except ProcessLookupError:  # it has not made its group yet
                    os.kill(self.pid, number)

    def reaped(self) -> str | None:
        """Note its end. Gives the reason if its program never started."""
        self.running = False
        self.drain()
        exec_error = read_some(self._exec_errors)
        return os.fsdecode(exec_error) if exec_error else None

    def close(self) -> None:
        """Kill whatever is left of its group."""
        self.signal(signal.SIGKILL)
        self.running = False
        self.read_output(False)
        for fd in (*self._lifeline, *self._outputs, self._exec_errors):
            os.close(fd)
        self._outputs.clear()

    def _watch(self, fd: int, wanted: bool) -> None:
        self._reactor.on_readable(fd, (lambda: self._read(fd)) if wanted else None)

    def _read(self, fd: int) -> bool:
        data = read_some(fd)
        if data:
            self._on_output(self._outputs[fd], data)
        elif data is not None:
            self._watch(fd, False)
            del self._outputs[fd]
            os.close(fd)
        return bool(data)
