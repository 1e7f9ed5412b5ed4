"""Large payloads that cross in both directions, and so are fetched from the sender's memory."""

import ctypes
import os
import random
import time

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD
PR_SET_DUMPABLE = 4


def payload(rank, number, size):
    return np.arange(size // 8) * 64 + number % 32 * 2 + rank


def exchange_at_random(rounds):
    """Receives are cancelled at any stage, and a send's buffer is spoilt as soon as it may be."""
    sizes, own, peer = random.Random(1), random.Random(world.rank), 1 - world.rank
    for number in range(rounds):
        size = sizes.choice([65_536, 65_544, 300_000, (1 << 20) + 8])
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
def test_smaller_rings_leave_more_sizes_to_be_fetched():
    if world.rank < 2:
        exchange_at_random(200)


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
