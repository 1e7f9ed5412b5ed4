"""Signalling and waiting for a spawned job, and ending one that nobody needs."""

import os
import signal
import textwrap

import pytest
from launching import is_alive, wait_until

PRELUDE = """
import asyncio, gc, os, signal, sys, time
from pytest import raises
import mpiaio
from mpiaio import MPI

def ispawn(text, ranks=1, comm=MPI.COMM_SELF, **hints):
    start = "import os, signal, sys, time\\nfrom mpiaio import MPI\\n"
    start += "parent, rank = MPI.Comm.Get_parent(), MPI.COMM_WORLD.rank\\n"
    return comm.Ispawn(sys.executable, ["-c", start + text], ranks, MPI.Info.Create(hints))

def spawn(*arguments, **hints):
    return ispawn(*arguments, **hints).wait()
"""


def parent(text):
    return PRELUDE + textwrap.dedent(text)


@pytest.mark.parametrize("ranks", [None, 1])
def test_a_job_can_be_signalled_and_awaited(launch, ranks):
    text = """
        HANDLER = '''
        def handle(number, _):
            time.sleep(1.5 * (number == signal.SIGTERM))
            parent.send(number, 0)
            if number == signal.SIGTERM:
                sys.exit()
        if rank:
            signal.signal(signal.SIGTERM, handle)
        signal.signal(signal.SIGUSR1, handle)
        parent.gather(os.getpid())
        time.sleep(60)
        '''

        async def main():
            children = spawn(HANDLER, 2)
            job = children.job
            assert job.pids == children.gather(None, MPI.ROOT) and len(set(job.hosts)) == 1
            job.send_signal(signal.SIGUSR1)
            assert [children.recv(), children.recv()] == [signal.SIGUSR1] * 2
            with raises(TimeoutError):
                await asyncio.wait_for(job.wait(), 0.05)
            job.terminate()
            assert await children.irecv(source=1) == signal.SIGTERM  # it outlasts rank 0
            assert await job.wait() == await job.wait() == -signal.SIGTERM
            job.kill()

            spawn("time.sleep(60)").job.kill()
            assert await spawn("sys.exit(7)").job.wait() == 7
            children = spawn("parent.Disconnect()")
            children.Disconnect()
            assert children.job.wait().wait() == 0
            with raises(ValueError, match="not a signal"):
                job.send_signal(999)
            with raises(MPI.Exception, match="Spawn"):
                MPI.Comm.Get_parent().job
        mpiaio.run(main())
    """
    launch(parent(text), ranks).check()


def test_a_job_outlives_a_rank_if_its_info_says_so(launch):
    text = """
        world = MPI.COMM_WORLD
        text = "rank or os.kill(os.getpid(), 9)\\nparent.Shrink().allgather(rank)"
        children = spawn(text, 3, world, on_failure="continue")
        assert children.Shrink().allgather(None) == [1, 2]
        assert children.job.wait().wait() == 0  # on the rank that is not the root too
        assert spawn(text, 3, world).job.wait().wait() == -9
        for hints in {"on_failure": "retry"}, {"grace": "-1"}:
            with raises(MPI.Exception) as caught:
                spawn("", 1, world, **hints)
            assert caught.value == MPI.ERR_INFO_VALUE
    """
    launch(parent(text), 2).check()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_cancelled_spawn_ends_its_children_only_once_it_is_dropped(start_job, ranks):
    text = """
        async def main():
            world = MPI.COMM_WORLD
            kept = ispawn("parent.bcast(None); parent.Disconnect()", 1, world)
            kept.cancel()
            ispawn("print(os.getpid(), flush=True); time.sleep(600)", 1, world).cancel()
            children = await kept
            del kept
            world.bcast(world.rank or input())
            children.bcast(None, MPI.PROC_NULL if world.rank else MPI.ROOT)
            children.Disconnect()
        mpiaio.run(main())
    """
    job = start_job(parent(text), ranks)
    pid = job.line()
    wait_until(lambda: not is_alive(pid))
    assert job.finish("\n").check().stderr == ""


def test_a_child_that_stays_connected_is_ended_after_its_parent(launch):
    text = """
        spawn("parent.Disconnect(); time.sleep(2); print('ran on')", grace="0").Disconnect()
        spawn("time.sleep(0.5); print('in time')", grace="20")
        spawn("time.sleep(600)")
    """
    result = launch(parent(text), 1, options=["--grace", "0.3"])
    assert (result.status, result.lines) == (128 + signal.SIGTERM, ["in time", "ran on"])
    assert "still connected 0.3 s after its parent had gone" in result.stderr


def test_the_child_of_a_rank_that_died_is_ended_while_the_job_goes_on(start_job):
    text = """
        if MPI.COMM_WORLD.rank:
            print(os.getpid(), *spawn("time.sleep(600)", grace="0.1").job.pids)
            time.sleep(600)
        input()
    """
    job = start_job(parent(text), options=["--on-failure", "continue"])
    pid, child = job.line().split()
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: not is_alive(child))
    job.finish("\n").check()


@pytest.mark.parametrize("ranks", [None, 1])
def test_a_cancelled_spawn_does_not_hold_up_the_exit_or_set_the_status(launch, ranks):
    text = """
        late = MPI.COMM_SELF.Ispawn("sleep", ["600"], 1, MPI.Info.Create({"timeout": "0.1"}))
        late.cancel()
        while late.status is None:
            time.sleep(0.01)
        del late
        kept = MPI.COMM_SELF.Ispawn("sleep", ["600"])
        kept.cancel()
    """
    launch(parent(text), ranks).check()
