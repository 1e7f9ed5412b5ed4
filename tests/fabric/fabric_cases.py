"""Transfers between two ranks over a fabric, for any provider.

    fabric_cases.py PROVIDER LARGEST_MESSAGE ROUNDS

test_transfers.py runs them on software providers, and test_verbs.py on Soft-RoCE.
"""

import asyncio
import contextlib
import random
import sys
import time

import numpy as np

import mpiaio
from mpiaio import MPI
from mpiaio._binding import FabricLink
from mpiaio.runtime import process

PROVIDER, LARGEST, ROUNDS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
# Round the limits of an injected packet, a small buffer, an eager message, an offer and a get.
EDGES = [0, 64, 128, 3904, 1 << 16, 1 << 18, 1 << 22, 1 << 24]
SIZES = [edge + extra for edge in EDGES for extra in (0, 8) if edge + extra <= LARGEST] + [LARGEST]

world = MPI.COMM_WORLD
rank, peer = world.rank, 1 - world.rank
chance = random.Random(1)  # both ranks draw alike
numbers = np.arange(LARGEST // 8)


def values(nbytes, seed):
    return numbers[: nbytes // 8] + seed * 1_000_003


def blank(nbytes):
    return np.full(nbytes // 8, -1)


def strided(array):
    spread = np.empty(2 * len(array), array.dtype)[::2]
    spread[:] = array
    return spread


def each_size_and_layout_arrives():
    for nbytes in SIZES:
        for sending, receiving in ((np.copy, np.copy), (strided, np.copy), (np.copy, strided)):
            got = receiving(blank(nbytes))
            world.Sendrecv(sending(values(nbytes, rank)), peer, recvbuf=got)
            assert np.array_equal(got, values(nbytes, peer)), nbytes
        assert np.array_equal(world.sendrecv(values(nbytes, rank), peer), values(nbytes, peer))
        total = blank(nbytes)
        world.Allreduce(values(nbytes, rank), total)
        assert np.array_equal(total, values(nbytes, 0) + values(nbytes, 1))


def a_burst_keeps_its_order():
    """It has more large messages than a link offers at once, and more packets than buffers."""
    sizes = [chance.choice([8, 8, 1000, 40_000, 70_000]) for _ in range(400)]
    sends = [world.Isend(values(nbytes, seed), peer) for seed, nbytes in enumerate(sizes)]
    world.Barrier()
    arrays = [blank(nbytes) for nbytes in sizes]
    MPI.Request.Waitall([world.Irecv(array, peer) for array in arrays] + sends)
    for seed, (nbytes, array) in enumerate(zip(sizes, arrays, strict=True)):
        assert np.array_equal(array, values(nbytes, seed)), seed


def windows_are_served_while_the_target_is_away():
    memory = blank(LARGEST)
    with MPI.Win.Create(memory, 8, comm=world) as window:
        for nbytes in SIZES:
            got = blank(nbytes)
            window.Lock(peer)
            window.Put(values(nbytes, rank), peer)
            window.Flush(peer)
            window.Accumulate(np.ones_like(got), peer)
            window.Flush(peer)
            window.Get(got, peer)
            window.Unlock(peer)
            assert np.array_equal(got, values(nbytes, rank) + 1), nbytes
        world.Barrier()
        if rank == 0:
            window.Lock(1)
            window.Put(np.array([-7]), 1)
            window.Unlock(1)
        while rank == 1 and memory[0] != -7:
            time.sleep(0.001)


def both_ranks_take_their_send_buffers_back_at_once():
    """Each receive overwrites what its rank's send has offered, so each waits for the other."""
    for number in range(ROUNDS):
        nbytes = chance.choice(SIZES[-6:])
        data = values(nbytes, 2 * number + rank)
        send = world.Isend(data, peer)
        time.sleep(chance.choice([0, 0, 0.001]) * (rank == number % 2))
        world.Recv(data, peer)
        send.Wait()
        assert np.array_equal(data, values(nbytes, 2 * number + peer)), number


async def cancel_receives():
    """Timing decides whether a read is yet to begin, under way or over. All must end alike."""
    for number in range(ROUNDS):
        nbytes = chance.choice([LARGEST, min(LARGEST, 1 << 23)])
        data, turns = values(nbytes, number) if rank else blank(nbytes), chance.randrange(6)
        if rank == 1:
            await world.Isend(data, 0)
            continue
        world.Probe(1)
        receive = world.Irecv(data, 1)
        for _ in range(turns):
            receive.Get_status()
        receive.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await receive
        data[:] = -2
        again = blank(nbytes)
        await world.Irecv(again, 1)
        assert (data == -2).all(), "it was written to after the cancellation"
        assert np.array_equal(again, values(nbytes, number)), number


def a_cancelled_receive_is_left_alone_and_loses_nothing():
    mpiaio.run(cancel_receives())


def memory_is_detached_while_it_is_accessed():
    """An access is whole or is refused, and none touches the memory once it is detached."""
    nbytes = min(LARGEST, 1 << 23)
    with MPI.Win.Create_dynamic(comm=world) as window:
        for number in range(ROUNDS):
            is_put, pause = chance.random() < 0.5, chance.random() / 500
            if rank == 1:
                memory = values(nbytes, number)
                window.Attach(memory)
                world.sendrecv(MPI.Get_address(memory), 0)
                time.sleep(pause)
                window.Detach(memory)
                memory[:] = -2
                world.Barrier()
                assert (memory == -2).all(), "it was written to after Detach"
                continue
            data = blank(nbytes)
            target = (world.recv(source=1), len(data), MPI.INT64_T)
            window.Lock(1)
            (window.Put if is_put else window.Get)(data, 1, target)
            world.send("begun", 1)
            try:
                window.Unlock(1)
            except MPI.Exception as error:
                assert error.Get_error_class() == MPI.ERR_RMA_RANGE, error
            else:
                assert is_put or np.array_equal(data, values(nbytes, number)), number
            world.Barrier()


def a_rank_exits_with_its_sends_unmatched():
    if rank == 1:
        for nbytes in SIZES:
            world.Isend(values(nbytes, 5), 0)
        return
    with contextlib.suppress(MPI.ProcessFailed):
        world.recv(source=1, tag=1)
    for nbytes in SIZES:
        world.Recv(got := blank(nbytes), 1)
        assert np.array_equal(got, values(nbytes, 5)), nbytes


world.Barrier()
assert {type(link) for link in process.world_peers()[peer].links} == {FabricLink}
assert process.connections()._fabric.provider.startswith(PROVIDER)
for case in (
    each_size_and_layout_arrives,
    a_burst_keeps_its_order,
    windows_are_served_while_the_target_is_away,
    both_ranks_take_their_send_buffers_back_at_once,
    a_cancelled_receive_is_left_alone_and_loses_nothing,
    memory_is_detached_while_it_is_accessed,
    a_rank_exits_with_its_sends_unmatched,
):
    world.Barrier()
    case()
    if rank == 0:
        print(case.__name__, flush=True)
if rank == 0:
    print("passed")
