"""Sizes and counts that have no limit, and the one that does: a slow receiver's memory."""

import contextlib
import gc
import resource
import time

import numpy as np
import pytest

from mpiaio import MPI
from mpiaio._binding import pending_operations, unexpected_messages

world = MPI.COMM_WORLD


@pytest.mark.mpiaio(ranks=2, timeout=150)
def test_a_message_over_2_gib():
    size, step = (2 << 30) + 12345, 1 << 20
    data, marks = np.zeros(size, "u1"), np.arange(-(-size // step)) % 251 + 1
    if world.rank == 0:
        data[::step], data[-1] = marks, 99
        world.Send(data, 1)
    else:
        world.Recv(data, 0, status=(status := MPI.Status()))
        assert status.Get_count() == size
        assert np.array_equal(data[::step], marks)
        assert data[-1] == 99


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("size", [20_000, 4_000_000])
def test_a_flood_at_a_sleeping_receiver_stays_with_the_sender(size):
    count, data = 400_000_000 // size, np.ones(size, "u1")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    world.Barrier()
    if world.rank == 0:
        requests = [world.Isend(data, 1) for _ in range(count)]
        world.Send(b"", 1, tag=1)
        MPI.Request.Waitall(requests)
        return
    time.sleep(0.5)
    world.Recv(bytearray(), 0, tag=1)  # behind the whole flood
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 64 << 10
    for _ in range(count):
        data[-1] = 0
        world.Recv(data, 0, tag=0)
        assert data[-1] == 1


@pytest.mark.mpiaio(ranks=2)
def test_100_000_sends_received_last_first():
    values = np.arange(100_000).reshape(-1, 1)
    if world.rank == 0:
        MPI.Request.Waitall([world.Isend(row, 1, tag) for tag, row in enumerate(values)])
        return
    into = np.zeros_like(values)
    for tag in reversed(range(len(values))):
        world.Recv(into[tag], 0, tag)
    assert np.array_equal(into, values)


@pytest.mark.mpiaio(ranks=2)
def test_50_000_pending_receives_matched_last_first():
    values = np.arange(50_000).reshape(-1, 1)
    if world.rank == 0:
        world.Barrier()
        for tag in reversed(range(len(values))):
            world.Send(values[tag], 1, tag)
        return
    into = np.zeros_like(values)
    requests = [world.Irecv(row, [0, MPI.ANY_SOURCE][tag % 2], tag) for tag, row in enumerate(into)]
    world.Barrier()
    MPI.Request.Waitall(requests)
    assert np.array_equal(into, values)


@pytest.mark.mpiaio(ranks=2)
def test_the_budget_comes_back_as_messages_are_received():
    """Both sides send before they receive, which works only while sends are buffered."""
    data, peer = np.zeros(60_000, "u1"), 1 - world.rank
    for _ in range(1000):
        world.Send(data, peer)
        world.Recv(data, peer)
    assert world.allreduce(1) == 2


@pytest.mark.mpiaio(ranks=2)
def test_40_000_collectives_in_flight_exhaust_the_budget_and_complete():
    one, totals = np.ones(64), np.zeros((40_000, 64))
    if world.rank == 1:
        time.sleep(0.5)
    MPI.Request.Waitall([world.Iallreduce(one, total) for total in totals])
    assert (totals == 2).all()


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_DEADLOCK_SECONDS": "0.6"})
def test_the_deadlock_watch_does_not_go_through_the_requests_of_a_wide_wait(monkeypatch):
    from mpiaio.diagnosis import quiescence

    asked, examined, is_stuck = [], [], quiescence._is_stuck
    monkeypatch.setattr(quiescence, "_is_stuck", lambda wait: asked.append(wait) or is_stuck(wait))
    monkeypatch.setattr(quiescence, "parts_of", lambda part: examined.append(part) or [])
    if world.rank == 0:
        others = [world.isend(None, MPI.PROC_NULL), world.Ibarrier()]
        MPI.Request.Waitall(others + [world.irecv(source=1) for _ in range(1000)])
        assert asked and 0 < len(examined) < 1000
        return
    time.sleep(2)
    world.Ibarrier().Wait()
    for _ in range(1000):
        world.send(None, 0)


@pytest.mark.mpiaio(ranks=2, timeout=170)
def test_a_million_small_sends_each_way_before_any_receive():
    peer, number = 1 - world.rank, np.zeros(1, "i8")
    for number[0] in range(1_000_000):
        world.Send(number, peer)
    for expected in range(1_000_000):
        world.Recv(number, peer)
        assert number[0] == expected


@pytest.mark.mpiaio(ranks=2)
def test_freed_communicators_and_failed_collectives_leave_nothing_behind():
    peer, large, sends = 1 - world.rank, np.zeros(100_000), []
    for is_late in [False, True] * 50:
        with world.Dup() as comm:
            if is_late and world.rank == 1:
                world.recv(source=0)  # rank 0 has freed it by now
            comm.send("nobody receives this", peer)
            sends += comm.Isend(large, peer), comm.Isend(large, world.rank)
            with contextlib.suppress(MPI.Exception):
                comm.Ibcast(np.zeros(2 - world.rank), 0).Wait()  # too long for rank 1
        if is_late and world.rank == 0:
            world.send(None, 1)
    gc.collect()
    MPI.Request.Waitall(sends)
    world.Barrier()
    left = unexpected_messages(), pending_operations()
    assert left == ([], [])
