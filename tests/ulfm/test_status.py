"""The launcher's part: who is told of a death, and what the job's status is."""

import signal
import sys

import pytest
from launching import CHECKPOINT, LAUNCHER

CONTINUE = ["--on-failure", "continue"]
JOB = """
import os, sys, threading, time
from mpiaio import MPI
world = MPI.COMM_WORLD
if world.rank == 1:
    {victim}
else:
    {others}
"""
KILL = "os.kill(os.getpid(), 9)"
RECOVER = "assert world.Shrink().size == 2"


@pytest.mark.parametrize(
    "victim, others, status, text",
    [
        (KILL, RECOVER, 0, "rank 1 on"),
        (KILL, "pass", 0, "SIGKILL"),
        ("1 / 0", RECOVER, 0, "raised an exception"),
        ("threading.Thread(target=world.recv).start(); 1 / 0", RECOVER, 0, "ZeroDivisionError"),
        ("sys.exit(3)", RECOVER, 0, "status 3"),
        ("sys.exit(3)", "pass", 3, "no call reported the failure of rank 1"),
        ("MPI.Finalize(); sys.exit(4)", RECOVER, 4, "status 4"),
        (KILL, f"{RECOVER}; sys.exit(5)", 5, "status 5"),
        (KILL, "world.Barrier()", 1, "ProcessFailed"),
        (KILL, KILL, 137, "no rank has survived"),
        ("world.Abort(6)", "time.sleep(60)", 6, "Abort"),
        (KILL, f"{RECOVER}; world.recv(source=2 - world.rank)", 1, "deadlock"),
    ],
)
def test_the_status_is_the_survivors(launch, victim, others, status, text):
    job = JOB.format(victim=victim, others=others)
    result = launch(job, 3, options=CONTINUE, env={"MPIAIO_DEADLOCK_SECONDS": "0.6"})
    assert result.status == status and text in result.stderr, result.stderr


def test_a_rank_that_dies_before_it_starts_mpi_is_survived(launch):
    text = f"""
        import os
        if os.environ["PMI_RANK"] == "0":
            {KILL}
        from mpiaio import MPI
        print(MPI.COMM_WORLD.Shrink().size, MPI.COMM_WORLD.Get_failed().size)
    """
    assert launch(text, 3, env={"MPIAIO_ON_FAILURE": "continue"}).check().lines == ["2 1"] * 2


def test_the_flag_wins_and_bad_policies_are_refused(launch):
    job = JOB.format(victim=KILL, others=RECOVER)
    env = {"MPIAIO_ON_FAILURE": "continue"}
    assert launch(job, 3, options=["--on-failure", "abort"], env=env).status == 137
    launch(job, 3, options=["--with-ft", "ulfm"]).check()
    for options in (["--on-failure", "retry"], ["--with-ft", "retry"]):
        result = launch(job, options=options)
        assert result.status == 2 and "retry" in result.stderr
    result = launch(job, env={"MPIAIO_ON_FAILURE": "retry"})
    assert result.status == 1 and "must be abort or continue" in result.stderr


def test_a_death_behind_a_wrapper_is_survived(start, script):
    job = script(
        JOB.format(victim=KILL, others="while not world.Get_failed().size: time.sleep(0.01)")
    )
    wrapper = ["sh", "-c", '"$@"; true', "sh", sys.executable, job]
    assert (
        "without finalizing"
        in start(*LAUNCHER, *CONTINUE, "-n", 2, *wrapper).finish().check().stderr
    )


def test_a_death_after_sigterm_is_survived(start_job):
    after = f"world.Agree(1); world.rank or {KILL}\n"
    after += "while not world.Get_failed().size: pass\nworld = world.Shrink()"
    job = start_job(CHECKPOINT.format(before="import os", after=after), options=CONTINUE)
    assert [job.line(), job.line()] == ["ready"] * 2
    job.signal(signal.SIGTERM)
    assert job.finish().check().lines == ["saved after 1 signal"]


def test_a_child_s_reported_death_does_not_excuse_another(launch):
    text = f"""
        import os, sys
        from mpiaio import MPI
        if parent := MPI.Comm.Get_parent():
            parent.rank and {KILL}
            parent.recv(source=0)
            sys.exit(3)
        children = MPI.COMM_SELF.Spawn(sys.executable, [__file__], 2)
        try:
            children.recv(source=1)
        except MPI.ProcessFailed:
            children.send(None, 0)
    """
    assert launch(text, 1, options=CONTINUE).status == 3
