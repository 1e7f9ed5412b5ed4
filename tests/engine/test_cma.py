"""Cross-memory attach: the kernel copies a large payload, for one side or for both."""

import ctypes
import os
import random
import signal
import struct
import time

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD
PR_SET_DUMPABLE = 4
SIZES = [65_536, 65_544, 300_000, (1 << 20) + 8]


def payload(rank, number, size):
    return np.arange(size // 8) * 64 + number % 32 * 2 + rank


def exchange_at_random(rounds):
    """Receives are cancelled at any stage, and a send's buffer is spoilt as soon as it may be."""
    sizes, own, peer = random.Random(1), random.Random(world.rank), 1 - world.rank
    for number in range(rounds):
        size = sizes.choice(SIZES)
        out, into = payload(world.rank, number, size), np.zeros(size // 8, int)
        send = world.Isend(out, peer)
        if own.random() < 0.5:
            withdrawn = world.Irecv(spare := np.zeros_like(into), peer)
            for _ in range(own.randrange(4)):
                withdrawn.Get_status()
            assert withdrawn.cancel()
            spare[:] = 0
        receive = world.Irecv(into, peer)
        send.Wait()
        out[:] = -1
        receive.Wait()
        assert np.array_equal(into, payload(peer, number, size))


@pytest.mark.mpiaio(ranks=2)
def test_exchanges_lose_nothing_to_cancelling():
    exchange_at_random(500)


@pytest.mark.mpiaio(ranks=5)
def test_exchanges_among_more_ranks_than_cores():
    if world.rank < 2:
        exchange_at_random(200)


@pytest.mark.mpiaio(ranks=2)
def test_a_waiting_sender_writes_only_the_message_and_only_in_time():
    chance = random.Random(2)
    for number in range(1500):
        size, start = chance.randrange(60_000, 600_000), chance.randrange(5000)
        polls, value = chance.randrange(6), number % 255 + 1
        if world.rank == 0:
            world.Send(np.full(size, value, "u1"), 1)
            continue
        withdrawn = world.Irecv(spare := np.empty(size, "u1"), 0)
        for _ in range(polls):
            withdrawn.Get_status()
        assert withdrawn.cancel()
        spare[:] = 0
        into = np.zeros(size + 10_000, "u1")
        world.Recv(into[start:], 0)
        assert (into[start : start + size] == value).all()
        assert np.count_nonzero(into) == size and not spare.any()


def stop_timer():
    """A timer of the kernel's, which can stop this process in the midst of compiled code."""
    timers, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = struct.pack("Pii48x", 0, signal.SIGSTOP, 0)
    assert timers.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
    return lambda delay: timers.timer_settime(timer, 0, struct.pack("4l", 0, 0, 0, delay), None)


@pytest.mark.mpiaio(ranks=2)
def test_a_sender_that_is_stopped_in_its_part_does_not_hold_the_receiver():
    """Only the receiver continues the sender, so it must come back from each call."""
    sender = world.bcast(os.getpid())
    data = np.ones((2, 1 << 18), "u1") * np.array([[1], [2]], "u1")
    if world.rank == 0:
        stop_in, chance = stop_timer(), random.Random(3)
        for number in range(6000):
            if number % 20 == 0:
                stop_in(chance.randrange(20_000, 100_000))
            world.Send(data[number % 2], 1)
        stop_in(0)
        world.Send(b"", 1)
        return
    data[:] = 0
    for number in range(6001):
        request, since = world.Irecv(data[number % 2], 0), time.monotonic()
        while not request.Test():
            if time.monotonic() - since > 0.0003:
                os.kill(sender, signal.SIGCONT)
        if number < 6000:
            assert (data[number % 2, ::9000] == number % 2 + 1).all()
            data[number % 2, ::9000] = 0
            assert not data[:, ::9000].any()


@pytest.mark.mpiaio(ranks=2)
def test_the_ring_takes_over_where_memory_is_out_of_reach():
    world.Sendrecv_replace(np.zeros(1), 1 - world.rank)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may read any process
    try:
        assert ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0
        exchange_at_random(50)
        world.Barrier()
    finally:
        os.seteuid(user)


@pytest.mark.mpiaio(ranks=3)
def test_a_send_buffer_is_not_read_after_its_collective_has_failed():
    """Rank 2 is gone, so rank 0 gives up while its block for rank 1 is on offer."""
    pair = world.Split(world.rank // 2)
    ring = world.Create_dist_graph_adjacent(*[([2], [1]), ([0], []), ([], [0])][world.rank])
    data, into = payload(0, 0, 2 << 20), np.zeros(1 << 18, int)
    if world.rank == 0:
        with pytest.raises(MPI.Exception) as caught:
            ring.Neighbor_allgather(data, into)
        assert caught.value.Get_error_class() == MPI.ERR_PROC_FAILED
        data[:] = -1
        pair.Barrier()
        pair.Barrier()
        pair.Recv(into, 1)
    elif world.rank == 1:
        pair.Barrier()
        pending = pair.Isend(data, 0)
        try:
            ring.Neighbor_allgather(data, into)
        except MPI.Exception as error:
            assert error.Get_error_class() == MPI.ERR_PROC_FAILED
        else:
            assert np.array_equal(into, data)
        pair.Barrier()
        pending.Wait()
    else:
        time.sleep(0.2)
        MPI.Finalize()
