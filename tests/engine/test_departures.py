"""Ranks that finish, fork or are interrupted, as their peers see it."""

import signal
import textwrap

import pytest

PRELUDE = """
import asyncio, os, sys, threading, time
import numpy as np
import mpiaio
from mpiaio import MPI
world = MPI.COMM_WORLD

def outcome(call):
    try:
        return call()
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_PROC_FAILED, error
        return "gone"
"""


def program(text):
    return PRELUDE + textwrap.dedent(text)


def test_what_a_finished_rank_sent_is_delivered_and_waiting_for_more_raises(launch):
    result = launch(
        program("""
        if world.rank == 1:
            world.send(os.getpid(), 0, 9)
            world.Isend(np.arange(3_000_000), 0, 1)
            world.issend("synchronous", 0, 2)
            for number in range(3000):
                world.isend(number, 0, 3)
        else:
            pid = world.recv(source=1, tag=9)
            while os.path.exists(f"/proc/{pid}"):
                time.sleep(0.01)
            assert [world.recv(source=1, tag=3) for _ in range(3000)] == list(range(3000))
            world.Recv(large := np.zeros(3_000_000, int), 1, 1)
            assert (large == np.arange(3_000_000)).all()
            print(world.recv(source=1))
            calls = [
                lambda: world.recv(source=1), lambda: world.Probe(1), lambda: world.ssend(1, 1),
                lambda: world.Send(large, 1), world.Barrier, world.recv,
            ]
            print({outcome(call) for call in calls})
        """)
    )
    assert result.check().lines == ["synchronous", "{'gone'}"]


@pytest.mark.parametrize("end", ["sys.exit()", "os._exit(0)", "MPI.Finalize(); time.sleep(1)"])
def test_a_rank_that_finishes_without_a_word_is_noticed(launch, end):
    result = launch(
        program(f"""
        async def wait():
            return await asyncio.wait_for(world.irecv(source=2), 60)
        if world.rank == 2:
            time.sleep(0.3)
            {end}
        else:
            print(outcome([lambda: world.recv(source=2), lambda: mpiaio.run(wait())][world.rank]))
        """),
        ranks=3,
    )
    assert result.check().lines == ["gone", "gone"]


def test_any_source_waits_while_a_thread_or_task_could_send(launch):
    result = launch(
        program("""
        async def late_send():
            await asyncio.sleep(0.7)
            await world.isend("task", 0)

        async def receive():
            return await world.irecv()

        async def main():
            print((await asyncio.gather(world.irecv(), late_send()))[0])
            async with asyncio.TaskGroup() as group:
                group.create_task(asyncio.wait_for(world.irecv(), 60))
                group.create_task(receive())

        if world.rank == 0:
            threading.Timer(0.7, world.send, ["thread", 0]).start()
            print(world.recv())
            print(outcome(lambda: MPI.Request.Waitany([world.irecv(), world.irecv()])))
            try:
                mpiaio.run(main())
            except* MPI.Exception as group:
                print(group.exceptions[0].Get_error_class() == MPI.ERR_PROC_FAILED)
        """),
        ranks=3,
    )
    assert result.check().stdout.split() == ["thread", "gone", "task", "True"]


def test_a_world_of_one_does_not_wait_for_ever(launch):
    result = launch(program("world.recv()"), ranks=None)
    assert result.status == 1
    assert "deadlock" in result.stderr


def test_ranks_that_exit_with_sends_to_each_other_do_not_wait(launch):
    launch(program("world.Isend(np.zeros(2_000_000), (world.rank + 1) % 3)"), ranks=3).check()


def test_a_failure_is_reported_although_the_hook_was_replaced(launch):
    result = launch(
        program("""
        sys.excepthook = lambda *error: print("own hook", file=sys.stderr)
        if world.rank == 1:
            raise ValueError
        world.recv(source=1)
        """)
    )
    assert result.status == 1
    assert "own hook" in result.stderr and "rank 1" in result.stderr


def test_a_forked_child_is_a_world_of_one_and_leaves_its_parent_alone(launch):
    result = launch(
        program("""
        async def echo(value):
            return await world.isendrecv(value, 0)

        peer = 1 - world.rank
        pending = world.irecv(source=peer)
        assert mpiaio.run(asyncio.wait([pending], timeout=0.01))[1] == {pending}
        world.Barrier()
        if (child := os.fork()) == 0:
            print("child", world.rank, world.size, mpiaio.run(echo(np.ones(99999))).sum())
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        world.send("parent", peer)
        print(pending.wait(), world.allreduce(1))
        """)
    )
    assert result.check().lines == ["child 0 1 99999.0"] * 2 + ["parent 2"] * 2


@pytest.mark.parametrize(
    "run", ["blocked()", "asyncio.run(task())", "mpiaio.run(task())", "asyncio.run(group())"]
)
def test_an_interrupted_receive_is_withdrawn(start_job, run):
    job = start_job(
        program(f"""
        def blocked():
            try:
                threading.Timer(0.2, print, ["waiting"]).start()
                world.recv(source=0)
            finally:
                world.send("kept", 0)
                print(world.recv(source=0))

        async def task():
            blocked()

        async def group():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(task())

        threading.Thread(target=time.sleep, args=[60], daemon=True).start()  # so it is no deadlock
        {run}
        """),
        ranks=None,
        env={"PYTHONUNBUFFERED": "1"},
    )
    assert job.line() == "waiting"
    job.signal(signal.SIGINT)
    result = job.finish()
    assert (result.status, result.stdout) == (-signal.SIGINT, "kept\n")


def test_a_thread_that_joins_one_thread_after_another_may_yet_send(launch):
    result = launch(
        program("""
        receiver = threading.Thread(target=lambda: print(world.recv()))
        receiver.start()
        end = time.monotonic() + 2
        while time.monotonic() < end:
            worker = threading.Thread(target=lambda: sum(range(100_000)))
            worker.start()
            worker.join()
        world.send("at last", 0)
        """),
        ranks=None,
    )
    assert result.check().lines == ["at last"]
