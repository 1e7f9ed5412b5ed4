"""Who drives the engine: waiters, loops and the progress thread, with and without polling."""

import asyncio
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mpiaio
from mpiaio import MPI
from mpiaio._binding import sleeping

world = MPI.COMM_WORLD
NO_POLLING = {"MPIAIO_POLL_US": "0"}


def compute_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline


@pytest.mark.mpiaio(ranks=2, env=NO_POLLING)
def test_a_large_message_moves_while_both_programs_are_away():
    data = np.full(8 << 20, world.rank + 1, "u1")
    for away in (compute_until, lambda done: compute_until(lambda: time.sleep(0.01) or done())):
        into = np.zeros_like(data)
        requests = [world.Irecv(into, 1 - world.rank), world.Isend(data, 1 - world.rank)]
        away(lambda into=into: into[-1] != 0)
        MPI.Request.Waitall(requests)
        assert (into == 2 - world.rank).all()


@pytest.mark.mpiaio(ranks=5, env=NO_POLLING)
def test_a_collective_takes_its_steps_while_the_program_is_away():
    for count in (1, 300_000):
        total = np.zeros(count)
        request = world.Iallreduce(np.ones(count), total)
        compute_until(lambda total=total: time.sleep(0.002) or (total == 5).all())
        request.Wait()


@pytest.mark.mpiaio(ranks=2)
def test_a_waiting_rank_sleeps():
    async def wait():
        return await world.irecv(source=1)

    mpiaio.run(asyncio.sleep(0))
    for receive in (lambda: world.recv(source=1), lambda: mpiaio.run(wait())):
        world.Barrier()
        if world.rank == 1:
            time.sleep(1)
            world.send("late", 0)
        else:
            before = time.process_time()
            assert receive() == "late"
            assert time.process_time() - before < 0.2


def after_a_slow_wake(poll_us):
    """Marks a test of two ranks that have a core each: crowded ranks never poll longer."""
    env = {"MPIAIO_POLL_US": str(poll_us), "MPIAIO_TRANSPORT": "auto"}
    skip = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
    return lambda test: skip(pytest.mark.mpiaio(ranks=2, env=env)(test))


def wake_rank_0_slowly(seconds):
    """Stopping it stands in for a host that is slow to run its virtual processor."""
    pid = world.bcast(os.getpid())
    world.Barrier()
    if world.rank == 1:
        world.recv(source=0)
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.2)
        world.send("wake", 0)
        time.sleep(seconds)
        os.kill(pid, signal.SIGCONT)
        return

    def tell_once_asleep():
        compute_until(lambda: time.sleep(0.05) or sleeping)
        time.sleep(0.05)
        world.send("asleep", 1)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(tell_once_asleep)
        world.recv(source=1)


def sleepers_after(activity):
    """1 if rank 0 sleeps in a receive once another of its threads has run `activity`, else 0."""
    if world.rank == 1:
        count = world.recv(source=0)
        world.send(count, 0)
        return count

    def report():
        try:
            activity()
        finally:
            world.send(len(sleeping), 1)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(report)
        return world.recv(source=1)


@after_a_slow_wake(poll_us=200_000)
def test_a_rank_that_was_slow_to_wake_polls_longer():
    wake_rank_0_slowly(2)
    assert sleepers_after(lambda: time.sleep(0.5)) == 0


@after_a_slow_wake(poll_us=50_000)
def test_the_longer_poll_ends_beside_a_thread_that_computes():
    wake_rank_0_slowly(0.5)
    assert sleepers_after(lambda: compute_until(lambda: sleeping, seconds=10)) == 1


@after_a_slow_wake(poll_us=5_000)
def test_a_slow_wake_is_forgotten():
    wake_rank_0_slowly(0.1)
    if world.rank == 1:
        world.recv(source=0)
        time.sleep(0.5)
        world.send("late", 0)
        return
    time.sleep(3)
    world.send("waiting", 1)
    before = time.thread_time()
    world.recv(source=1)
    assert time.thread_time() - before < 0.04  # half of the longer poll


def converse(comm, seed, steps):
    """Bursts of random sizes, each side in turn. Gives the requests of each burst."""
    draw, peer = random.Random(seed), 1 - comm.rank
    for step in range(steps):
        burst = draw.choice([1, 1, 1, 1, 3, 700 if step % 50 == 0 else 2])
        size = draw.choice([1, 1, 100, 9000, 150_000 if burst < 4 else 1])
        sending = draw.randrange(2) == comm.rank
        data = np.full((burst, size), step if sending else -1, "i4")
        start = draw.choice([comm.Isend, comm.Issend])
        yield [(start if sending else comm.Irecv)(row, peer) for row in data]
        assert (data == step).all()


def converse_blocking(comm, seed, steps):
    for requests in converse(comm, seed, steps):
        MPI.Request.Waitall(requests)


async def converse_awaiting(comm, seed, steps):
    for requests in converse(comm, seed, steps):
        await (requests[0] if len(requests) == 1 else asyncio.gather(*requests))


DRIVERS = [
    converse_blocking,
    lambda *args: mpiaio.run(converse_awaiting(*args)),
    lambda *args: asyncio.run(converse_awaiting(*args)),
]


@pytest.mark.mpiaio(ranks=2, env=NO_POLLING)
def test_no_wake_up_is_lost_with_polling_off():
    for seed in range(9):
        DRIVERS[divmod(seed, 3)[world.rank]](world, seed, 600)
    assert not world.Iprobe()


@pytest.mark.parametrize(
    "polling",
    [
        pytest.param("on", marks=pytest.mark.mpiaio(ranks=2)),
        pytest.param("off", marks=pytest.mark.mpiaio(ranks=2, env=NO_POLLING)),
    ],
)
def test_threads_and_loops_at_once(polling):
    comms = [world.Dup() for _ in range(6)]
    with ThreadPoolExecutor(len(comms)) as pool:
        runs = [
            pool.submit(DRIVERS[(seed + world.rank) % 3], comm, seed, 400)
            for seed, comm in enumerate(comms)
        ]
        assert [run.result() for run in runs] == [None] * len(comms)


@pytest.mark.mpiaio(ranks=1, env=NO_POLLING)
def test_a_thread_wakes_another_of_the_same_rank():
    def echo():
        for _ in range(2000):
            world.ssend(world.recv(source=0, tag=0), 0, tag=1)

    (thread := threading.Thread(target=echo)).start()
    assert [world.sendrecv(n, 0, 0, source=0, recvtag=1) for n in range(2000)] == [*range(2000)]
    thread.join()
