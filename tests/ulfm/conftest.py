import textwrap

import pytest

PRELUDE = """
import asyncio, os, sys, time
from contextlib import suppress
import numpy as np
from pytest import raises
import mpiaio
from mpiaio import MPI

world = MPI.COMM_WORLD

def kill(*ranks):
    "The survivors return from this before any rank dies."
    world.Agree(1)
    if world.rank in ranks:
        os.kill(os.getpid(), 9)

def wait_until(condition):
    while not condition():
        time.sleep(0.005)

def failed(comm=world):
    return comm.Get_failed().Translate_ranks(None, comm.group)
"""


@pytest.fixture
def survive(launch):
    """Run a job that continues. Check its status, and that so many ranks came to its end."""

    def survive(text, ranks, survivors, **options):
        text = f"{PRELUDE}{textwrap.dedent(text)}\nprint('survived')"
        result = launch(text, ranks, options=["--on-failure", "continue"], **options).check()
        assert result.lines.count("survived") == survivors, result.stderr
        return result

    return survive
