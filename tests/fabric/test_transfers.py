"""Messages, windows and deaths over libfabric's software providers."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from fabrics import OVER_FABRIC
from launching import LAUNCHER

from mpiaio import MPI

HERE = Path(__file__).parent
WITHOUT_DESCRIPTOR = {"FI_PROVIDER": "udp,ofi_rxd"}


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        pytest.param(["tcp", 17 << 20, 12], {}, id="tcp"),
        pytest.param(["tcp", 5 << 20, 12], {"MPIAIO_POLL_US": "0"}, id="tcp-sleeping"),
        pytest.param(["udp", 300_000, 4], WITHOUT_DESCRIPTOR, id="polled"),
    ],
)
def test_transfers(start, arguments, settings):
    job = start(
        *LAUNCHER, "-n", 2, HERE / "fabric_cases.py", *arguments, env=OVER_FABRIC | settings
    )
    assert "passed" in job.finish(timeout=150).check().lines


def test_a_peer_that_is_killed_in_a_transfer_is_found(start):
    command = ["-n", 4, "--on-failure", "continue", HERE / "killed_peer.py", 8 << 20]
    assert start(*LAUNCHER, *command, env=OVER_FABRIC).finish().check().lines == ["survived"]


def context_switches():
    paths = Path("/proc/self/task").glob("*/status")
    lines = [line for path in paths for line in path.read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("voluntary_ctxt"))


@pytest.mark.mpiaio(ranks=2, env=OVER_FABRIC)
def test_a_waiting_rank_sleeps_on_the_providers_descriptor():
    world = MPI.COMM_WORLD
    data = np.zeros(1 << 17)
    world.Sendrecv_replace(data, 1 - world.rank)
    if world.rank == 1:
        time.sleep(1)
        world.send("late", 0)
    else:
        switches, used = context_switches(), time.process_time()
        assert world.recv(source=1) == "late"
        assert context_switches() - switches < 100  # polling with pauses makes over 200
        assert time.process_time() - used < 0.2


@pytest.mark.mpiaio(ranks=2, env=OVER_FABRIC)
def test_a_forked_child_leaves_the_endpoint_alone():
    world = MPI.COMM_WORLD
    sent, received = np.arange(1 << 17) + world.rank, np.zeros(1 << 17, int)
    world.Barrier()
    send = world.Isend(sent, 1 - world.rank)
    if not (child := os.fork()):
        os._exit(MPI.COMM_WORLD.allreduce(7))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    world.Recv(received, 1 - world.rank)
    send.Wait()
    assert np.array_equal(received, np.arange(1 << 17) + 1 - world.rank)


@pytest.mark.mpiaio(ranks=2, env=OVER_FABRIC)
def test_a_forked_child_can_cancel_a_receive_whose_read_has_begun():
    world = MPI.COMM_WORLD
    data, pids = np.full(1 << 20, 1 - world.rank), world.allgather(os.getpid())
    if world.rank == 0:
        world.Send(data, 1)
        return
    world.Probe(0)
    os.kill(pids[0], signal.SIGSTOP)
    receive = world.Irecv(data, 0)
    for _ in range(3):
        receive.Test()
    if not (child := os.fork()):
        try:
            receive.cancel()
        finally:
            os._exit(0)
    status = os.waitpid(child, 0)[1]
    os.kill(pids[0], signal.SIGCONT)
    receive.Wait()
    assert status == 0 and data.all()
