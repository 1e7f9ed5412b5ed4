"""What completes while the other rank is in a C call that holds the GIL."""

import ctypes
import os
import signal
import threading

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD
libc = ctypes.PyDLL(None)  # whose calls keep the GIL

on_both_transports = pytest.mark.parametrize(
    "transport",
    [
        pytest.param(name, marks=pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": name}))
        for name in ("auto", "tcp")
    ],
)


def while_rank_0_holds_the_gil(start):
    """Rank 1 starts and completes its part only once rank 0 is in a call that it must end."""
    pid = world.bcast(os.getpid())
    signal.signal(signal.SIGUSR1, lambda *_: None)
    world.Barrier()
    if world.rank == 0:
        request = start()
        assert libc.sleep(60) > 0, "rank 1 did not finish without this rank's GIL"
        request.Wait()
        return
    while "nanosleep" not in open(f"/proc/{pid}/wchan").read():  # noqa: SIM115
        os.sched_yield()
    start().Wait()
    os.kill(pid, signal.SIGUSR1)


@on_both_transports
def test_a_large_strided_receive(transport):
    sent, into = np.arange(4_000_000.0), np.zeros(8_000_000)
    while_rank_0_holds_the_gil(
        lambda: world.Issend(sent, 0) if world.rank else world.Irecv(into[::2], 1)
    )
    if world.rank == 0:
        assert (into[::2] == sent).all() and not into[1::2].any()


@on_both_transports
def test_a_large_send(transport):
    sent, into = np.arange(4_000_000.0), np.zeros(2_000_000)
    while_rank_0_holds_the_gil(
        lambda: world.Irecv(into, 0) if world.rank else world.Isend(sent[::2], 1)
    )
    assert world.rank == 0 or (into == sent[::2]).all()


@on_both_transports
def test_a_large_send_while_another_thread_is_blocked_in_a_call(transport):
    """The CTS wakes that thread, which must hand the send over before it waits for the GIL."""
    blocked = threading.Thread(target=world.recv, kwargs={"source": 1, "tag": 7})
    if world.rank == 0:
        blocked.start()
    sent, into = np.ones(8_000_000), np.zeros(8_000_000)
    while_rank_0_holds_the_gil(lambda: world.Irecv(into, 0) if world.rank else world.Isend(sent, 1))
    if world.rank == 0:
        blocked.join()
    else:
        world.send(None, 0, tag=7)
        assert into.all()


@on_both_transports
def test_an_iallreduce_of_several_steps(transport):
    mine, total = np.arange(2_000_000.0) * (world.rank + 1), np.zeros(2_000_000)
    while_rank_0_holds_the_gil(lambda: world.Iallreduce(mine, total))
    assert (total == np.arange(2_000_000.0) * 3).all()
