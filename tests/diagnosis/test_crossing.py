"""Collectives that tasks begin in different orders, and correct programs that look like that."""

import asyncio
import random

import numpy as np
import pytest

from mpiaio import MPI


async def total(comm, value):
    return await comm.iallreduce(value)


async def loss(comm):
    return await total(comm, 1)


async def count(comm):
    return await total(comm, 100)


def turned(items, comm):
    """In another order on the odd ranks."""
    return [*items[1:], items[0]] if comm.rank % 2 else list(items)


async def by_function(comm):
    return await asyncio.gather(*(each(comm) for each in turned([loss, count], comm)))


async def by_given_name(comm, names="ab"):
    tasks = [asyncio.create_task(total(comm, name), name=name) for name in turned(names, comm)]
    return await asyncio.gather(*tasks)


async def by_three_names(comm):
    return await by_given_name(comm, "abc")


async def by_default_name(comm, call=total):
    """The first call has ended before the second begins."""
    turns = [asyncio.Event(), asyncio.Event()]

    async def work(index):
        await turns[index].wait()
        await call(comm, index)
        turns[1 - index].set()

    turns[comm.rank % 2].set()
    return await asyncio.gather(work(0), work(1))


async def by_shifted_numbers(comm):
    for _ in range(comm.rank):
        await asyncio.create_task(asyncio.sleep(0))
    await by_default_name(comm)


async def by_rendezvous(comm):
    await by_default_name(comm, lambda comm, _: comm.Iallreduce(MPI.IN_PLACE, np.ones(1 << 17)))


async def by_blocking_call(comm):
    async def blocking(comm, value):
        comm.allreduce(value)

    await by_default_name(comm, blocking)


async def under_wait_for(comm):
    async def limited(name):
        await asyncio.wait_for(total(comm, name), 60)

    await asyncio.gather(*(asyncio.create_task(limited(n), name=n) for n in turned("ab", comm)))


async def by_their_own_dups(comm):
    async def own(function):
        return await function(comm.Dup())

    await asyncio.gather(*map(own, turned([loss, count], comm)))


CROSSED = [by_function, by_given_name, by_three_names, by_default_name, by_rendezvous]
CROSSED += [by_blocking_call, under_wait_for, by_their_own_dups, by_shifted_numbers]


async def check_crossings():
    for case in CROSSED:
        with pytest.raises(MPI.Exception, match=r"have crossed.*Dup\(key=") as caught:
            await case(MPI.COMM_WORLD.Dup())
        assert caught.value.error_class == MPI.ERR_NOT_SAME
        if case is by_given_name:
            line = total.__code__.co_firstlineno + 1
            for name in "ab":
                assert f"in task '{name}' at test_crossing.py:{line}" in str(caught.value)


@pytest.mark.mpiaio(ranks=[2, 4])
async def test_crossings_raise():
    await check_crossings()


@pytest.mark.mpiaio(ranks=2, loop="asyncio", env={"MPIAIO_TRANSPORT": "tcp"})
async def test_crossings_raise_over_tcp():
    await check_crossings()


@pytest.mark.mpiaio(ranks=3)
async def test_correct_programs_are_left_alone():
    world = MPI.COMM_WORLD
    rank, size = world.rank, world.size

    async def from_either_line(comm, owner):
        if rank == owner:
            return await comm.iallreduce(1)
        return await comm.iallreduce(0)

    async def share(comm, root):
        if rank == root:
            return await comm.ibcast(root, root)
        return await comm.ibcast(None, root)

    # Each rank has other lines, and numbers its tasks differently.
    for _ in range(rank):
        await asyncio.create_task(asyncio.sleep(0))
    comm = world.Dup()
    assert await asyncio.gather(*(from_either_line(comm, 0) for _ in range(200))) == [1] * 200
    names = [f"part {rank + index}" for index in range(200)]
    await asyncio.gather(*(asyncio.create_task(total(comm, 1), name=name) for name in names))

    # The lines change places: with the root, one after another, and under the same names.
    assert await asyncio.gather(*(share(comm, root) for root in range(size))) == [0, 1, 2]
    for owner in [*range(size)] * 2:
        assert await from_either_line(comm, owner) == 1
        assert await asyncio.wait_for(from_either_line(comm, owner), 60) == 1
        assert await asyncio.create_task(from_either_line(comm, owner)) == 1
    named = [asyncio.create_task(from_either_line(comm, n), name=f"{n}") for n in range(size)]
    assert await asyncio.gather(*named) == [1] * size

    # The tasks are made in any order, and take turns.
    async def in_turn(turns, index, function, *arguments):
        await turns[index].wait()
        result = await function(comm, *arguments)
        turns[index + 1].set()
        return index, result

    order = random.Random(rank)
    for _ in range(20):
        turns = [asyncio.Event() for _ in range(6)]
        turns[0].set()
        steps = [in_turn(turns, index, total, index) for index in order.sample(range(5), 5)]
        results = await asyncio.gather(*(asyncio.create_task(s, name="worker") for s in steps))
        assert sorted(results) == [(index, index * size) for index in range(5)]
    turns = [asyncio.Event() for _ in range(3)]
    turns[0].set()
    comm = world.Dup()
    steps = turned([in_turn(turns, 0, loss), in_turn(turns, 1, count)], comm)
    assert sorted(await asyncio.gather(*steps)) == [(0, size), (1, 100 * size)]

    # Each task has a communicator that was made beforehand.
    jobs = [(loss, world.Dup()), (count, world.Dup())]
    results = await asyncio.gather(*(function(own) for function, own in turned(jobs, world)))
    assert sorted(results) == [size, 100 * size]


def test_runs_one_after_another_do_not_cross(launch):
    text = """
        import asyncio, mpiaio
        from mpiaio import MPI
        async def lead(): await MPI.COMM_WORLD.Ibarrier()
        async def follow(): await MPI.COMM_WORLD.Ibarrier()
        for run in asyncio.run, mpiaio.run:
            for leader in 0, 1, 0:
                run(lead() if MPI.COMM_WORLD.rank == leader else follow())
    """
    launch(text).check()


@pytest.mark.mpiaio(ranks=2)
async def test_other_calls_of_tasks_name_the_cure():
    comm = MPI.COMM_WORLD.Dup()
    with pytest.raises(MPI.Exception, match=r"do not match.*Dup\(key="):
        await comm.Iallreduce(MPI.IN_PLACE, np.ones(1), [MPI.SUM, MPI.MAX][comm.rank])
