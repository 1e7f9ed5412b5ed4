"""`async for` over `comm.messages()`."""

import asyncio
import contextlib
import random

import pytest
from mpi_checks import on_both_loops, raises_class

from mpiaio import MPI

world = MPI.COMM_WORLD


async def leave_by_break(comm, got):
    async for message, _ in comm.messages(tag=7):
        got.append(message)
        break


async def leave_by_exception(comm, got):
    with contextlib.suppress(ZeroDivisionError):
        async for message, _ in comm.messages(0):
            got.append(message)
            raise ZeroDivisionError


async def stay(comm, got):
    async for message, _ in comm.messages():
        got.append(message)


async def step_with_default(comm, got):
    got.append((await anext(comm.messages(), None))[0])


async def step_in_wait_for(comm, got):
    got.append((await asyncio.wait_for(anext(comm.messages()), 30))[0])


async def step_with_no_time(comm, got):
    with contextlib.suppress(TimeoutError):
        got.append((await asyncio.wait_for(anext(comm.messages()), 1e-6))[0])


async def step_in_a_task(comm, got):
    got.append((await asyncio.create_task(anext(comm.messages())))[0])


async def steps_in_gather(comm, got):
    pairs = await asyncio.gather(anext(comm.messages()), anext(comm.messages()))
    got += sorted(message for message, _ in pairs)


async def step_that_is_closed(comm, got):
    step = anext(comm.messages())
    try:
        step.send(None)
    except StopIteration as end:
        got.append(end.value[0])
    step.close()


READERS = [
    *(leave_by_break, leave_by_exception, stay, step_with_default, step_in_wait_for),
    *(step_with_no_time, step_in_a_task, steps_in_gather, step_that_is_closed),
]


@on_both_loops
async def test_no_way_of_leaving_loses_or_reorders_a_message(loop_kind):
    comm, rng = MPI.COMM_SELF, random.Random(world.rank)
    for _ in range(600):
        reader, got, sent = rng.choice(READERS), [], 0
        task = asyncio.create_task(reader(comm, got))
        for _ in range(rng.randrange(12)):
            if rng.random() < 0.3:
                comm.send(sent, 0, 7)
                sent += 1
            else:
                await asyncio.sleep(0)
        while not task.done():  # Python 3.11's `wait_for` may swallow a cancellation
            task.cancel()
            await asyncio.wait([task], timeout=1)
        assert task.cancelled() or task.result() is None
        while comm.iprobe():
            got.append(comm.recv())
        assert got == list(range(sent)), reader.__name__


@pytest.mark.mpiaio(ranks=2)
async def test_statuses_two_iterators_and_bad_arguments():
    peer, got = 1 - world.rank, []

    async def read():
        async for message, status in world.messages(peer, 7):
            assert (status.source, status.tag) == (peer, 7)
            if message is None:
                break
            got.append(message)

    sends = [world.isend(each, peer, 7) for each in [*range(50), None, None]]
    world.send("other tag", peer, 8)
    await asyncio.gather(read(), read(), *sends)
    assert sorted(got) == list(range(50)) and world.recv() == "other tag"

    assert [pair async for pair in world.messages(MPI.PROC_NULL)] == []
    with raises_class(MPI.ERR_RANK):
        world.messages(2)
    with raises_class(MPI.ERR_TAG):
        world.messages(tag=-5)
    comm, handled = world.Dup(), []
    comm.Set_errhandler(MPI.Comm.Create_errhandler(lambda _, code: handled.append(code)))
    comm.Revoke()
    with pytest.raises(MPI.Revoked):
        await anext(comm.messages())
    assert handled == [MPI.ERR_REVOKED]


ENDING = """
    import os, signal, sys
    import mpiaio
    from mpiaio import MPI

    comm = MPI.COMM_WORLD

    async def read(source):
        got = []
        try:
            async for message, _ in comm.messages(source):
                got.append(message)
        except MPI.ProcessFailed as error:
            got.append(error.ranks)
        print(got)

    async def main():
        await read(1)
        await read(2)
        await read(MPI.ANY_SOURCE)
        comm.Ack_failed()
        await read(MPI.ANY_SOURCE)

    if sys.argv[1] == "finish":
        comm.Set_errhandler(MPI.ERRORS_ARE_FATAL)
    if comm.rank == 0:
        mpiaio.run(main())
    else:
        comm.ssend(comm.rank, 0)
        if comm.rank == 2 and sys.argv[1] == "die":
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_loop_ends_when_its_senders_have_finished(launch):
    result = launch(ENDING, 4, args=["finish"], options=["--strict"]).check()
    assert result.stdout.splitlines() == ["[1]", "[2]", "[3]", "[]"]


def test_the_loop_raises_for_a_death_until_it_is_acknowledged(launch):
    result = launch(ENDING, 3, args=["die"], options=["--on-failure", "continue"]).check()
    assert result.stdout.splitlines() == ["[1]", "[2, (2,)]", "[(2,)]", "[]"]
