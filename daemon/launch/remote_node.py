"""The launcher's link to a daemon on another host, through the pipes of ssh or srun."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable

from mpiaiod.armor import Armor
from mpiaiod.launch.node import Node
from mpiaiod.launch.routes import Route
from mpiaiod.link import ControlLink
from mpiaiod.reactor import Reactor, read_some
from mpiaiod.wire import Message, Refusal


class RemoteNode(Node):
    """Reached through a command that runs our relay there."""

    def __init__(self, reactor: Reactor, name: str, route: Route) -> None:
        command, timeout = route.command, route.seconds
        (to_us, its_output), (its_input, from_us), (errors, its_errors) = (os.pipe() for _ in "123")
        self._reactor = reactor
        self._errors = errors
        self._stderr_tail = b""
        try:
            # In its own group, it does not get the terminal's Ctrl-C, which is for the ranks. It
            # must also outlast a SIGTERM to the whole job, and ssh keeps a signal ignored.
            self._process = subprocess.Popen(
                command,
                env=route.environment,
                stdin=its_input,
                stdout=its_output,
                stderr=its_errors,
                process_group=0,
                preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
            )
        except OSError as error:
            for fd in (to_us, from_us, errors):
                os.close(fd)
            raise Refusal(f"cannot reach {name}: {command[0]}: {error.strerror}") from None
        finally:
            for fd in (its_input, its_output, its_errors):
                os.close(fd)
        super().__init__(name, ControlLink(reactor, to_us, from_us, Armor()))
        os.set_blocking(errors, False)
        reactor.on_readable(errors, self._read_stderr)
        self._timer = reactor.call_later(
            timeout, lambda: self.link.close(f"{command[0]} got no answer in {timeout:.0f} s")
        )

    def welcome(self, message: Message) -> None:
        """Take the relay's first message, which describes its node."""
        self._timer.cancel()
        self.ready = True
        self.identity = message["node"]
        self.route = message["route"]
        self.context = message["context"]
        self.cores = message["cores"]
        self.link.start_heartbeat()

    def explain_loss(self, reason: str, explained: Callable[[str], object]) -> None:
        def explain() -> None:
            self._read_stderr()
            self._reactor.on_readable(self._errors, None)
            os.close(self._errors)
            self._kill()
            lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
            cause = "; ".join(line.strip() for line in lines[-3:])
            if not cause or reason != "the connection closed":
                cause = f"{reason} ({cause})" if cause else reason
            explained(f"{'lost' if self.ready else 'cannot start mpiaio on'} {self.name}: {cause}")

        self._timer.cancel()
        self._reactor.call_later(0.1, explain)  # its error output comes later, on another pipe

    def wait_closed(self) -> None:
        """After `hang_up`: wait for the command that carried the link."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2 if self.ready else 0)
        self._kill()

    def _kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _read_stderr(self) -> None:
        data = read_some(self._errors)
        if data:
            self._stderr_tail = (self._stderr_tail + data)[-2000:]
        elif data is not None:
            self._reactor.on_readable(self._errors, None)
