"""Fences, Post and Start, and calls that come out of turn."""

import asyncio

import pytest
from mpi_checks import raises_class
from rma.windows import each_window, locked, one, world

from mpiaio import MPI


def refused(*calls):
    for call, *arguments in calls:
        with raises_class(MPI.ERR_RMA_SYNC):
            call(*arguments)


@pytest.mark.mpiaio(ranks=2)
def test_calls_outside_their_epoch_are_refused():
    rank, other = world.rank, 1 - world.rank
    for win, case in each_window():
        put = win.Put, one(1), other, case.at(other)
        closers = [(win.Unlock_all,), (win.Complete,), (win.Wait,), (win.Test,)]
        refused(put, (win.Unlock, other), (win.Flush, other), (win.Flush_all,), *closers)
        refused((win.Get, one(), other), (win.Fetch_and_op, one(), one(), other))

        win.Fence()
        win.Get(one(), other, case.at(other))
        refused((win.Lock, other), (win.Lock_all,), (win.Free,), (win.Start, world.group))
        win.Fence(MPI.MODE_NOSUCCEED)
        refused(put)

        win.Fence()  # nothing uses its epoch, so a lock may follow
        with locked(win, rank):
            refused(put, (win.Lock, rank), (win.Lock_all,), (win.Fence,), (win.Free,), *closers)
        refused(put)

        win.Lock_all()
        refused((win.Unlock, other), (win.Lock, other))
        win.Unlock_all()

        win.Post(MPI.GROUP_EMPTY)
        win.Start(MPI.GROUP_EMPTY)
        refused(put, (win.Post, world.group), (win.Start, world.group), (win.Lock, other))
        win.Complete()
        refused((win.Fence,), (win.Free,))
        win.Wait()
        win.Fence()  # and so may Free
        assert not case.memory.any()


@pytest.mark.mpiaio(ranks=2)
def test_bad_synchronisation_arguments():
    with MPI.Win.Allocate(8) as win:
        for error_class, call, *arguments in (
            (MPI.ERR_LOCKTYPE, win.Lock, 0, 7),
            (MPI.ERR_RANK, win.Lock, 1),
            (MPI.ERR_RANK, win.Flush, -7),
            (MPI.ERR_ASSERT, win.Fence, 1),
            (MPI.ERR_GROUP, win.Post, world.group),
            (MPI.ERR_GROUP, win.Start, MPI.GROUP_NULL),
        ):
            with raises_class(error_class):
                call(*arguments)
        for call in (win.Lock, win.Flush, win.Unlock):
            call(MPI.PROC_NULL)


@pytest.mark.mpiaio(ranks=3)
async def test_a_fence_opens_its_epoch_when_it_completes():
    right = (world.rank + 1) % 3
    for win, case in each_window():
        if world.rank == 0:
            fence = win.Ifence()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(fence, 0.02)
            refused((win.Put, one(), 1), (win.Lock, 1), (win.Free,))
        world.Barrier()
        await (win.Ifence() if world.rank else fence)
        win.Put(one(7), right, case.at(right))
        await asyncio.gather(win.Ifence(), win.Ifence())
        assert case.memory[0] == 7


@pytest.mark.mpiaio(ranks=3)
async def test_post_start_complete_wait():
    left, right = (world.rank - 1) % 3, (world.rank + 1) % 3
    origins, targets = world.group.Incl([left]), world.group.Incl([right])
    for win, case in each_window():
        for turn in range(1, 20):
            starting = win.Istart(targets)
            assert case.memory[0] == turn - 1  # nobody writes before Post
            win.Post(origins)
            await starting
            win.Put(one(turn), right, case.at(right))
            refused((win.Put, one(), left))
            await asyncio.gather(win.Icomplete(), win.Iwait())
            assert case.memory[0] == turn

        win.Post(origins)
        win.Start(targets)
        assert win.Test() is False
        world.Barrier()
        win.Accumulate(one(1), right, case.at(right))
        win.Complete()
        while not win.Test():
            await asyncio.sleep(0.001)
        assert case.memory[0] == 20


@pytest.mark.mpiaio(ranks=3)
def test_waiting_for_a_finished_rank_raises():
    fenced, started, exposed, target = (MPI.Win.Create(one(), comm=world) for _ in range(4))
    last = world.group.Incl([2])
    if world.rank == 2:
        return
    exposed.Post(last)
    for call, *arguments in (
        (fenced.Fence,),
        (started.Start, last),
        (exposed.Wait,),
        (target.Lock, 2),
        (target.Lock_all,),
        (target.Free,),
    ):
        with raises_class(MPI.ERR_PROC_FAILED):
            call(*arguments)
