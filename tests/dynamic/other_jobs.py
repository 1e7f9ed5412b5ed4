"""Starting the jobs that these tests deal with."""

import contextlib
import os
import sys
import textwrap
from pathlib import Path

from launching import Running

from mpiaio import MPI

PRELUDE = """\
import asyncio, os, signal, sys, time
from mpiaio import MPI
world, alone, parent = MPI.COMM_WORLD, MPI.COMM_SELF, MPI.Comm.Get_parent()
def die():
    os.kill(os.getpid(), signal.SIGKILL)
def error_of(call, *args):
    try:
        call(*args)
    except MPI.Exception as error:
        return next(n for n in dir(MPI) if n[:4] == "ERR_" and getattr(MPI, n) == error.error_class)
"""


def program(text):
    return PRELUDE + textwrap.dedent(text)


def info(**hints):
    return MPI.Info.Create({key: str(value) for key, value in hints.items()})


def spawn(text, ranks=1, comm=MPI.COMM_SELF, args=(), root=0, **hints):
    return comm.Spawn(sys.executable, ["-c", program(text), *args], ranks, info(**hints), root)


@contextlib.contextmanager
def separately(text, *args):
    """A plain `python` process, which is killed at the end."""
    running = Running([sys.executable, "-c", program(text), *args], stdin=-1)
    try:
        yield running
    finally:
        running.close()


def descriptors(pid="self"):
    found = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(path))
    return found


def tcp_sockets():
    tables = [Path("/proc/self/net", name) for name in ("tcp", "tcp6")]
    rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()[1:]]
    return {f"socket:[{row.split()[9]}]" for row in rows} & set(descriptors())
