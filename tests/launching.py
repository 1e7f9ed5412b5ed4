"""Running commands from tests, always under a time limit."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
LAUNCHER = [BIN / "mpiaio-launch"]

# The start of a script that talks to its daemon directly.
CLIENT = """
import os, sys, time
from mpiaio import MPI
from mpiaio._binding import start, block
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_client as client

job = process.job()

def run(steps):
    return block(steps if hasattr(steps, "done") else start(steps))

def error_of(steps):
    try:
        run(steps)
    except MPI.Exception as error:
        names = ("ERR_SPAWN", "ERR_NAME", "ERR_SERVICE")
        [name] = [name for name in names if getattr(MPI, name) == error.Get_error_class()]
        return f"{name} {ascii(str(error))}"

def spawning(programs, *terms):
    return client.spawn(job, programs, b"", client.SpawnTerms(*terms), [(job.id, job.rank)])

def spawn(text, ranks=1, host=None, **more):
    from mpiaiod.launch.hosts import parse_hosts
    more["placement"] = {"listed": parse_hosts(host)} if host else {}
    command = [sys.executable, "-c", "import os, time; from mpiaio import MPI\\n" + text]
    return run(spawning([client.SpawnCommand(command, ranks, **more)]))
"""

# A program that waits for SIGTERM, and then needs MPI and time. Format it with two statements.
CHECKPOINT = """
import signal, sys, time
from mpiaio import MPI
world, signals = MPI.COMM_WORLD, []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
{before}
print("ready", flush=True)
while not world.allreduce(bool(signals), MPI.LAND):
    time.sleep(0.01)
{after}
world.Barrier()
print("saved after", len(signals), "signal", flush=True)
"""


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str
    seconds: float  # that `finish` waited

    @property
    def lines(self):
        """Standard output's lines, sorted."""
        return sorted(self.stdout.splitlines())

    def check(self):
        assert self.status == 0, f"status {self.status}\n{self.stdout}\n{self.stderr}"
        return self


class Running:
    """A process whose output is read as it comes."""

    def __init__(self, command, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        self.process = subprocess.Popen([str(word) for word in command], **options)
        self.pid = self.process.pid
        self._stdout, self._stderr = queue.Queue(), queue.Queue()
        pairs = [(self.process.stdout, self._stdout), (self.process.stderr, self._stderr)]
        self._readers = [threading.Thread(target=_pump, args=p, daemon=True) for p in pairs if p[0]]
        for reader in self._readers:
            reader.start()

    def line(self, timeout=30):
        """The next line of standard output."""
        try:
            return self._stdout.get(timeout=timeout).rstrip("\n")
        except queue.Empty:
            raise AssertionError(f"no line in {timeout} s\n{_rest(self._stderr)}") from None

    def write(self, text):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(text.encode())
            self.process.stdin.flush()

    def signal(self, number):
        self.process.send_signal(number)

    def finish(self, input="", timeout=60):
        """Wait for its end and the end of its output, less what `line` has taken."""
        began = time.monotonic()
        if self.process.stdin:
            self.write(input)
            self._close_input()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        seconds = time.monotonic() - began
        for reader in self._readers:
            reader.join(max(began + timeout - time.monotonic(), 0.1))
        late = self.process.returncode is None or any(r.is_alive() for r in self._readers)
        stdout, stderr = _rest(self._stdout), _rest(self._stderr)
        assert not late, f"not finished in {timeout} s\n{stdout}\n{stderr}"
        return Result(self.process.returncode, stdout, stderr, seconds)

    def close(self):
        self.process.kill()
        self.process.wait()
        if self.process.stdin:
            self._close_input()

    def _close_input(self):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


def _pump(pipe, lines):
    with pipe:
        for line in pipe:
            lines.put(line.decode(errors="surrogateescape"))


def _rest(lines):
    return "".join(lines.get() for _ in range(lines.qsize()))


def state_of(pid):
    """The kernel's letter for a process, or None if there is none."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def descendants(pid):
    """A process and all below it, each before its children."""
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for path in tasks for word in path.read_text().split()]
    return [pid, *(each for child in children for each in descendants(child))]


def is_alive(pid):
    return state_of(pid) not in (None, "Z", "X")


def signal_each(pids, number):
    """Signal the processes in turn. Daemons are stopped meanwhile, so that a pause of this process
    on a busy machine does not look to them like a signal to only some.
    """
    daemons = [pid for pid in set(pids) if _is_daemon(pid)]
    for pid in daemons:
        os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(state_of(pid) == "T" for pid in daemons))
    for pid in pids:
        os.kill(pid, number)
    for pid in daemons:
        os.kill(pid, signal.SIGCONT)


def _is_daemon(pid):
    forked = Path(f"/proc/{pid}/comm").read_text() == "mpiaiod\n"
    return forked or b"\0mpiaiod\0" in Path(f"/proc/{pid}/cmdline").read_bytes()


def wait_until(condition, timeout=10):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(0.01)
    return value
