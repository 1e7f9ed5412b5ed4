"""What a process passes on to its children, as data, so that the daemon can do it instead."""

import contextlib
import os
import resource
import sys
from typing import TypedDict

from mpiaiod.wire import Refusal

JOIN_VARIABLE = "MPIAIO_JOIN"  # "JOB:RANK:SOCKET", until a process claims that rank
CLAIMED_VARIABLE = "MPIAIO_CLAIMED"  # launchers' variables that were meant for an ancestor

_LIMITS = sorted({getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")})


class ExecContext(TypedDict):
    directory: str
    environment: dict[str, str]
    umask: int
    limits: list[tuple[int, int, int]]  # resource, soft, hard
    cpus: list[int]
    niceness: int
    python: str


def _umask() -> int:
    """Reading it with os.umask changes it for a moment, for other threads too."""
    with open("/proc/self/status", "rb") as status:
        for line in status:
            if line.startswith(b"Umask:"):
                return int(line.split()[1], 8)
    umask = os.umask(0o077)  # gVisor has no such line. A file that is made just now is private
    os.umask(umask)
    return umask


def capture() -> ExecContext:
    """This process's context."""
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        raise Refusal("the current directory has been removed") from None
    return ExecContext(
        directory=directory,
        environment=dict(os.environ),
        umask=_umask(),
        limits=[(kind, *resource.getrlimit(kind)) for kind in _LIMITS],
        cpus=sorted(os.sched_getaffinity(0)),
        niceness=os.getpriority(os.PRIO_PROCESS, 0),
        python=sys.executable,
    )


def enter(context: ExecContext) -> None:
    """Take on a context, but for its environment, as far as this process is allowed to."""
    try:
        os.chdir(context["directory"])
    except OSError as error:
        raise Refusal(f"no directory {context['directory']}: {error.strerror}") from None
    os.umask(context["umask"])
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, context["cpus"])
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, context["niceness"])
    for kind, soft, hard in context["limits"]:
        if (soft, hard) == (own := resource.getrlimit(kind)):
            continue  # gVisor refuses to set some limits, even to what they are
        try:
            resource.setrlimit(kind, (soft, hard))
        except ValueError:  # above our own hard limit
            hard = own[1]
            resource.setrlimit(kind, (soft if 0 <= soft < hard else hard, hard))
