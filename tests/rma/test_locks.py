"""Passive targets: contention, fairness, cancelling, and targets that are busy."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mpi_checks import raises_class
from rma.windows import KINDS, Case, each_window, locked, one, world

from mpiaio import MPI
from mpiaio._binding import block


@pytest.mark.mpiaio(ranks=4, timeout=120)
def test_no_update_of_a_counter_is_lost():
    rounds = 100
    for win, case in each_window():
        tickets, value, seen = np.empty(rounds, "i8"), one(), one()
        win.Lock_all()
        for turn in range(rounds):
            win.Fetch_and_op(one(1), tickets[turn : turn + 1], 0, case.at(0, 0))
            while True:
                win.Compare_and_swap(value + 1, value, seen, 0, case.at(0, 1))
                win.Flush(0)
                if seen[0] == value[0]:
                    break
                value[0] = seen[0]
        win.Unlock_all()
        for _ in range(rounds):
            with locked(win, 0):
                win.Get(value, 0, case.at(0, 2))
                win.Flush(0)
                win.Put(value + 1, 0, case.at(0, 2))
        assert sorted(np.concatenate(world.allgather(tickets))) == list(range(4 * rounds))
        assert world.rank or case.memory[:3].tolist() == [4 * rounds] * 3


@pytest.mark.mpiaio(ranks=4, timeout=120)
def test_accumulates_are_atomic_for_every_size_and_alignment():
    count, rounds = 3000, 60
    for win, case in each_window(("create", "allocate", "mixed"), count=16 * count + 1, dtype="u1"):
        for dtype, shift in (("u1", 1), ("i2", 0), ("f4", 0), ("f8", 0), ("i8", 1), ("c16", 0)):
            ones = np.ones(count, dtype)
            element = MPI.Datatype.fromcode(ones.dtype.char)
            evens = element.Create_vector(count // 2, 1, 2).Commit()
            case.memory[:] = 0
            win.Fence()
            for turn in range(rounds):
                if (turn + world.rank) % 2:
                    win.Accumulate(ones, 0, shift)
                else:
                    for first in (0, ones.itemsize):
                        win.Accumulate(ones[::2], 0, (shift + first, 1, evens))
            win.Fence()
            totals = np.frombuffer(case.memory, dtype, count, shift)
            assert world.rank or (totals == 4 * rounds).all(), dtype


@pytest.mark.mpiaio(ranks=3)
def test_threads_share_an_epoch():
    for win, case in each_window():

        def take(_, win=win, case=case):
            ticket = one()
            win.Accumulate(one(1), 0, case.at(0, 1))
            win.Fetch_and_op(one(1), ticket, 0, case.at(0))
            win.Flush(0)
            return ticket[0]

        with locked(win, 0, MPI.LOCK_SHARED), ThreadPoolExecutor(3) as pool:
            tickets = list(pool.map(take, range(150)))
        assert sorted(world.allreduce(tickets)) == list(range(450))
        assert world.rank or case.memory[1] == 450


def wait_until_queued(win):
    """A lock request is in the queue once a later request of the same origin has been served."""
    block(win._state.window.connect())  # a round trip to each rank


@pytest.mark.mpiaio(ranks=4)
def test_a_waiting_exclusive_lock_goes_before_later_shared_ones():
    for win, case in each_window():
        if world.rank < 2:  # shared locks do not exclude one another
            win.Lock(0, MPI.LOCK_SHARED)
        for rank, lock_type in ((3, MPI.LOCK_EXCLUSIVE), (2, MPI.LOCK_SHARED)):
            world.Barrier()
            if world.rank == rank:
                request = win.Ilock(0, lock_type)
                wait_until_queued(win)
                assert not request.Test()
        world.Barrier()
        if world.rank >= 2:
            request.Wait()
            position = one()
            win.Fetch_and_op(one(1), position, 0, case.at(0))
        win.Unlock(0)
        assert world.rank < 2 or position[0] == 3 - world.rank


@pytest.mark.mpiaio(ranks=3)
async def test_a_cancelled_lock_is_not_held():
    for win, case in each_window():
        for acquire in (lambda: win.Ilock(1), win.Ilock_all):  # noqa: B023
            if world.rank == 0:
                win.Lock(1)
            world.Barrier()
            if world.rank == 2:  # while it waits
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(acquire(), 0.02)
                with raises_class(MPI.ERR_RMA_SYNC):
                    win.Put(one(1), 1, case.at(1))
            world.Barrier()
            if world.rank == 0:
                win.Unlock(1)
            if world.rank == 2:  # once it is granted, but unread
                request = acquire()
                while not request.done():
                    await asyncio.sleep(0.001)
                assert request.cancel()
                with raises_class(MPI.ERR_RMA_SYNC):
                    win.Unlock(1)
            world.Barrier()
            for rank in range(3):
                with locked(win, rank):
                    pass
            world.Barrier()

        stale = win.Ilock(world.rank)  # its epoch is over, so it cannot cancel the next
        while not stale.done():
            await asyncio.sleep(0.001)
        win.Unlock(world.rank)
        with locked(win, world.rank):
            assert not stale.cancel()


@pytest.mark.mpiaio(ranks=4, timeout=120)
async def test_locks_exclude_under_random_cancelling():
    rng = random.Random(world.rank)
    for win, case in each_window(("create", "allocate", "mixed")):
        added, value = np.zeros(4, "i8"), one()
        for _ in range(150):
            rank, is_all = rng.choice((0, 3)), rng.random() < 0.3
            request = win.Ilock_all() if is_all else win.Ilock(rank)
            if rng.random() < 0.5:
                time.sleep(rng.choice((0, 1e-4)))
                assert request.cancel()
                continue
            await request
            await win.Rget(value, rank)
            if is_all:
                again = one()
                await win.Rget(again, rank)
                await win.Iflush_all()
                await win.Iflush_local_all()
                await win.Iunlock_all()
                assert again == value
            else:
                win.Put(value + 1, rank)
                await win.Iunlock(rank)
                added[rank] += 1
        assert world.allreduce(added)[world.rank] == case.memory[0]


@pytest.mark.mpiaio(ranks=3)
def test_a_lock_whose_holder_finished_raises():
    cases = [Case(kind) for kind in KINDS]
    if world.rank == 1:
        for case in cases:
            case.win.Lock(0)
            case.win.Lock(2, MPI.LOCK_SHARED)
    world.Barrier()
    waiting = [case.win.Ilock(0) for case in cases if world.rank != 1]
    world.Barrier()
    if world.rank == 1:
        return
    for case, request in zip(cases, waiting, strict=True):
        with raises_class(MPI.ERR_PROC_FAILED, "rank 1"):
            request.Wait()
        for rank, lock_type in ((0, MPI.LOCK_SHARED), (2, MPI.LOCK_EXCLUSIVE)):
            with raises_class(MPI.ERR_PROC_FAILED):
                case.win.Lock(rank, lock_type)
        with locked(case.win, 2, MPI.LOCK_SHARED):
            pass
    world.sendrecv(None, 2 - world.rank, source=2 - world.rank)


@pytest.mark.mpiaio(ranks=3)
def test_a_large_get_is_over_before_the_next_holder_writes():
    """The unlock reaches the target while the reply is still being read from the window."""
    count = 1 << 20
    for win, case in each_window(("create", "mixed"), count=count):
        fetched, ones = np.empty(count, "i8"), np.ones(count, "i8")
        for _ in range(8):
            if world.rank == 2:
                win.Lock(0, MPI.LOCK_SHARED)
                win.Get(fetched, 0)
                unlocked = win.Iunlock(0)
                win.Lock(0, MPI.LOCK_SHARED)
                unlocked.Wait()
                assert fetched.min() == fetched.max()
                win.Get(fetched, 0)
                win.Unlock(0)
                assert fetched.min() == fetched.max()
            else:
                with locked(win, 0):
                    win.Accumulate(ones, 0)
        world.Barrier()
        assert world.rank or (case.memory == 16).all()
