"""What the tests of deadlock detection share."""

import os
import textwrap

from mpi_checks import unavailable

QUICK = {"MPIAIO_DEADLOCK_SECONDS": "0.5"}  # found within about a second
START = """\
import asyncio, os, signal, subprocess, sys, threading, time
import mpiaio, numpy as np
from mpiaio import MPI
comm = MPI.COMM_WORLD
rank, other = comm.rank, comm.rank ^ 1
SLOW = 1.3
"""


def need_system_calls_in_proc():
    """Detection reads from there what a loop, or a thread of C code, is waiting for."""
    if not os.path.exists("/proc/self/syscall"):
        unavailable("it needs a kernel with /proc/self/syscall, which gVisor lacks")


def program(text):
    return START + textwrap.dedent(text)


def line_of(text, words):
    (number,) = [n for n, line in enumerate(text.splitlines(), 1) if words in line]
    return number
