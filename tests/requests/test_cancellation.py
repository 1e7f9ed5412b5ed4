"""Cancelling loses nothing."""

import asyncio
import contextlib
import pickle
import random
import time

import numpy as np
import pytest
from mpi_checks import on_both_loops

from mpiaio import MPI
from mpiaio._binding import Operation, request_of, start

world = MPI.COMM_WORLD


async def with_timeout(request, seconds):
    async with asyncio.timeout(seconds):
        return await request


async def with_a_cancelled_task(request, seconds):
    task = asyncio.create_task(with_timeout(request, None))
    await asyncio.sleep(seconds)
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        return await task
    request.cancel()  # the task may have been cancelled before it began
    raise TimeoutError


@on_both_loops
async def test_thousands_of_timeouts_race_arrivals(loop_kind):
    draw, count = random.Random(1), 2500
    sizes = [draw.choice([1, 1, 1, 12_000, 400_000]) for _ in range(count)]
    if world.rank == 0:
        for number, size in enumerate(sizes):
            time.sleep(draw.choice([0, 0, 0.0002, 0.001]))
            data = np.full(size, number, "i4")
            world.Send(data, 1) if number % 2 else world.send(data, 1)
        return
    timeouts = 0
    for number, size in enumerate(sizes):
        while True:
            into = np.full(size, -1, "i4")
            request = world.Irecv(into, 0) if number % 2 else world.irecv(source=0)
            wait = draw.choice([with_timeout, asyncio.wait_for, with_a_cancelled_task])
            try:
                result = await wait(request, draw.choice([0, 0, 1e-5, 0.001]))
                break
            except TimeoutError:
                timeouts += 1
        assert np.array_equal(into if number % 2 else result, np.full(size, number))
    assert timeouts > 100
    assert not world.Iprobe()


@on_both_loops
async def test_an_unread_message_goes_back_ahead_of_later_ones(loop_kind):
    peer = 1 - world.rank
    for word in ("first", "second", "third"):
        world.send(word, peer)
    first, second = world.irecv(source=peer), world.irecv(source=peer)
    await asyncio.wait([first, second])
    assert second.cancel() and first.cancel() and first.cancelled()
    with pytest.raises(asyncio.CancelledError):
        await first
    assert (await world.Improbe_wait(peer)).recv() == "first"
    read = world.irecv(source=peer)
    assert await asyncio.gather(read) == ["second"]
    assert not read.cancel() and read.result() == "second"
    probe = world.Improbe_wait(peer)
    await asyncio.wait([probe])
    assert probe.cancel()
    assert world.recv(source=peer) == "third"


@pytest.mark.mpiaio(ranks=2)
def test_nothing_writes_to_the_buffer_of_a_receive_cancelled_half_way():
    data = np.arange(1, 1 + (8 << 20))
    if world.rank == 0:
        world.Send(data, 1)
        return
    into = np.zeros_like(data)
    request = world.Irecv(into, 0)
    while not into[0]:
        request.Get_status()
    assert request.cancel()
    into[:] = 0
    world.Recv(again := np.zeros_like(data), 0)
    assert np.array_equal(again, data)
    assert not into.any()


@on_both_loops
async def test_a_send_or_collective_runs_on_and_can_be_awaited_again(loop_kind):
    again = [lambda r: r, lambda r: asyncio.wait_for(r, 30), asyncio.gather]
    for wait in again:
        if world.rank == 1:
            world.recv(source=0, tag=1)
            assert world.recv(source=0, tag=0) == "kept"
            assert await world.iallreduce(2) == 3
            continue
        send, total = world.issend("kept", 1), world.iallreduce(1)
        for request in (send, total):
            for cut_short in (with_timeout, asyncio.wait_for):
                with pytest.raises(TimeoutError):
                    await cut_short(request, 0.005)
                assert request.cancelled() and request
        world.send("go", 1, tag=1)
        assert await wait(total) in (3, [3])
        send.Wait()
        assert not send.cancelled()


@on_both_loops
async def test_mpi_cancel_shows_in_the_status(loop_kind):
    request = world.Irecv(bytearray(1), 1 - world.rank)
    asyncio.get_running_loop().call_later(0.01, request.Cancel)
    assert (await request).Is_cancelled()
    await world.Ibarrier()
    request = world.irecv(source=1 - world.rank)
    world.ssend("matched", 1 - world.rank)
    await world.Ibarrier()
    request.Cancel()
    assert await request == "matched"
    assert not request.status.Is_cancelled()


@on_both_loops
async def test_a_cancelled_sendrecv_gives_back_its_message(loop_kind):
    peer = 1 - world.rank
    both = world.isendrecv(world.rank, peer, source=peer)
    await asyncio.wait([both])
    assert both.cancel()
    assert world.recv(source=peer) == peer


async def test_many_unread_messages_go_back_in_order():
    comm, count = MPI.COMM_SELF, 20_000
    requests = [comm.irecv() for _ in range(count)]
    for number in range(count):
        comm.send(number, 0)
    await asyncio.wait(requests[-1:])
    assert all(request.cancel() for request in requests)
    assert [comm.recv() for _ in range(count)] == list(range(count))


async def test_a_persistent_receive_starts_again_after_a_timeout():
    comm, into = MPI.COMM_SELF, bytearray(1)
    request = comm.Recv_init(into, 0)
    request.Start()
    with pytest.raises(TimeoutError):
        await with_timeout(request, 0.001)
    request.Start()
    comm.Send(b"x", 0)
    assert (await request).count == 1 and into == b"x"
    request.Free()


def test_an_interrupt_while_unpickling_loses_no_message():
    def loads(data):
        MPI.pickle.__init__()
        raise KeyboardInterrupt

    MPI.COMM_SELF.send("kept", 0)
    MPI.pickle.__init__(pickle.dumps, loads)
    with pytest.raises(KeyboardInterrupt):
        MPI.COMM_SELF.recv()
    assert MPI.COMM_SELF.recv() == "kept"


def test_an_operation_that_its_withdrawal_fails_counts_as_cancelled():
    """As when the daemon's answer to a withdrawn look-up overtakes the cancelling thread."""
    answer = Operation()

    async def steps():
        await answer

    def withdraw():
        answer.fail(MPI.Exception(MPI.ERR_NAME))
        return True

    request = request_of(start(steps(), withdraw))
    assert request.cancel()
    with pytest.raises(asyncio.CancelledError):
        request.result()
