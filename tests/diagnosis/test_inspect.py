"""`mpiaio inspect` and `--timeout`."""

import os
import signal

import pytest
from launching import BIN, wait_until

from mpiaiod.states import describe, name_ranks

WAITING = """\
import asyncio, os, time
from mpiaio import MPI
comm = MPI.COMM_WORLD
async def listen():
    await comm.irecv(source=0, tag=9)
def think():
    time.sleep(600)
if comm.rank == 0:
    comm.send("stray", 1, tag=5)
    request = comm.issend("held", 2, tag=6)
    print(os.getpid())
    think()
elif comm.rank == 3:
    asyncio.run(listen())
else:
    comm.recv(source=0, tag=8)
"""


def test_inspect_shows_every_rank(start, start_job):
    def inspect(*words):
        return start(BIN / "mpiaio", "inspect", *words).finish()

    assert "no job is running" in inspect().stderr
    job = start_job(WAITING, 4)
    pid = int(job.line())
    text = wait_until(lambda: (out := inspect().check().stdout) * (out.count("wait") >= 2), 30)
    for expected in (
        'script0.py", line 7, in think\n    time.sleep(600)',
        "rank 0 is outside MPI at script0.py:7",
        "rank 0 has a pending send to rank 2, tag 6, on MPI_COMM_WORLD",
        "ranks 1-2:\n",
        "ranks 1-2 wait in recv at script0.py:16: receive from rank 0, tag 8, on MPI_COMM_WORLD",
        "rank 1 has an unmatched message from rank 0, tag 5,",
        "rank 3 waits in await at script0.py:5: receive from rank 0, tag 9, on MPI_COMM_WORLD "
        "(task Task-1)",
    ):
        assert expected in text

    os.kill(pid, signal.SIGSTOP)
    text = inspect(text.split()[1][:5]).check().stdout
    assert f"rank 0 does not answer (process {pid}" in text and "ranks 1-2 wait in recv" in text
    result = inspect("nonesuch")
    assert result.status == 1 and "there is no job 'nonesuch'" in result.stderr


@pytest.mark.parametrize("ranks", [1, None])
def test_inspect_takes_a_job_with_those_that_it_has_spawned(start, start_job, ranks):
    text = """
        import sys
        from mpiaio import MPI
        depth = int(sys.argv[1])
        if depth < 2:
            child = MPI.COMM_SELF.Spawn(sys.executable, [__file__, str(depth + 1)])
            print("spawned", flush=True)
        (child if depth < 2 else MPI.Comm.Get_parent()).recv(tag=40 + depth)
    """
    job = start_job(text, ranks, args=["0"])
    job.line(), job.line()

    def when_all_wait():
        output = start(BIN / "mpiaio", "inspect").finish().check().stdout
        return output * (output.count("waits in recv") == 3)

    text = wait_until(when_all_wait, 30)
    assert text.count(", spawned by job ") == 2
    assert text.index("tag 40") < text.index("tag 41") < text.index("tag 42")


def test_timeout_shows_the_ranks_and_ends_the_job(launch):
    text = """
        import os, time
        if os.environ["PMI_RANK"] == "0":
            time.sleep(600)
        from mpiaio import MPI
    """
    result = launch(text, options=["--timeout", "2.5"])
    assert result.status == 124
    assert "timeout: the job is still running after 2.5 s" in result.stderr
    assert "rank 0 has not started MPI" in result.stderr
    assert "rank 1 waits for the other ranks to start MPI" in result.stderr
    assert launch("", 1, options=["--timeout", "60"]).check().seconds < 30
    for bad in ("0", "-1", "nan", "soon"):
        result = launch("", options=["--timeout", bad])
        assert result.status == 2 and "not a positive number of seconds" in result.stderr


def test_equal_states_are_grouped():
    assert name_ranks([5, 0, 2, 1, 7, 8]) == "ranks 0-2, 5, 7-8"
    reports = {rank: {"stack": ["here"], "facts": ["waits in Barrier"]} for rank in range(1000)}
    reports[3] = {"stack": ["here"], "facts": ["waits in Barrier", "has a message"]}
    expected = "ranks 0-999:\n  here\n  ranks 0-999 wait in Barrier\n  rank 3 has a message"
    assert describe(reports) == expected
