"""A job of two ranks over TCP, whose network goes down. Run it in a network namespace of its own.

Usage: cut_network.py CASE [--quick]

Each rank that learns of the cut writes the seconds that this took, and its error, to `knows-RANK`.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from mpiaio.runtime import connections, liveness

if "--quick" in sys.argv:
    liveness.KEEPALIVE_IDLE_SECONDS = liveness.KEEPALIVE_INTERVAL_SECONDS = 1
    liveness.CHECK_SECONDS, liveness.SILENT_CHECKS = 0.3, 12
    connections.VERDICT_SECONDS = 0.2

from mpiaio import MPI

case, world = sys.argv[1], MPI.COMM_WORLD
other, pid = 1 - world.rank, world.sendrecv(os.getpid(), 1 - world.rank)
LONG_SECONDS = 1.5 * liveness.CHECK_SECONDS * liveness.SILENT_CHECKS


def flood():
    """Over what the sockets hold, and within the eager budget."""
    return [world.Isend(np.zeros(1 << 13, np.uint8), other) for _ in range(900)]


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)


def set_network(state):
    if world.rank == 0:
        subprocess.run(["ip", "link", "set", "lo", state], check=True)
        Path(state).touch()
    wait_for(state)


def outlast_a_busy_peer():
    """Rank 1 holds the GIL, and is then stopped with its socket full."""
    if world.rank == 1:
        ctypes.PyDLL(None).usleep(int(LONG_SECONDS * 1e6))
    world.Barrier()
    if world.rank == 0:
        os.kill(pid, signal.SIGSTOP)
        sends = flood()
        time.sleep(LONG_SECONDS)
        assert not MPI.Request.Testall(sends)
        os.kill(pid, signal.SIGCONT)
        MPI.Request.Waitall(sends)
    else:
        for _ in range(900):
            world.Recv(np.empty(1 << 13, np.uint8), other)
    world.Barrier()
    print("together")


def outlast_a_brief_outage():
    """It begins when the link has been idle for almost as long as it can be."""
    time.sleep(0.9 * liveness.KEEPALIVE_IDLE_SECONDS)
    set_network("down")
    sent = world.isend("together", other)
    time.sleep(0.2 * LONG_SECONDS)
    set_network("up")
    print(world.recv(source=other))
    sent.wait()


def suffer_the_cut():
    Path(f"ready-{world.rank}").touch()
    wait_for(f"ready-{other}")
    set_network("down")
    cut_at = time.monotonic()
    if case == "outage":
        time.sleep(LONG_SECONDS)
        set_network("up")
        cut_at = time.monotonic()
    try:
        if case == "flood":
            MPI.Request.Waitall(flood())
        elif case != "idle":
            world.send("hello", other)
        world.recv(source=other)
    except MPI.ProcessFailed as error:
        Path(f"knows-{world.rank}").write_text(f"{time.monotonic() - cut_at:.0f} {error}")
        raise


{"busy": outlast_a_busy_peer, "brief": outlast_a_brief_outage}.get(case, suffer_the_cut)()
