"""What the tests of deadlock detection share."""

import textwrap

QUICK = {"MPIAIO_DEADLOCK_SECONDS": "0.5"}  # found within about a second
START = """\
import asyncio, os, signal, subprocess, sys, threading, time
import mpiaio, numpy as np
from mpiaio import MPI
comm = MPI.COMM_WORLD
rank, other = comm.rank, comm.rank ^ 1
SLOW = 1.3
"""


def program(text):
    return START + textwrap.dedent(text)


def line_of(text, words):
    (number,) = [n for n, line in enumerate(text.splitlines(), 1) if words in line]
    return number
