"""The pytest plugin, as a user meets it."""

import os
import sys
import xml.etree.ElementTree as ElementTree

import pytest
from diagnosis.stuck_jobs import need_system_calls_in_proc
from launching import wait_until

CASES = """
import ctypes, os, signal, time
import pytest

on_two = pytest.mark.mpiaio(ranks=2)
def rank(): return int(os.environ["PMI_RANK"])

@pytest.fixture
def waits_in_teardown():
    yield
    time.sleep(600)

@on_two
def test_fails(waits_in_teardown):
    print("said before failing")
    assert rank() * 7 == 0

@pytest.mark.mpiaio(ranks=2, timeout=10)
async def test_hangs():
    from mpiaio import MPI
    if rank() == 1:
        ctypes.PyDLL(None).sleep(600)  # with the GIL
    await MPI.COMM_WORLD.irecv(source=1, tag=7)

@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_DEADLOCK_SECONDS": 0.6})
async def test_deadlocks():
    from mpiaio import MPI
    await MPI.COMM_WORLD.irecv(source=1 - rank(), tag=7)

@on_two
def test_crashes():
    if rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)

@pytest.mark.mpiaio(ranks=1)
def test_leaves():
    os._exit(0)

@pytest.mark.mpiaio(ranks=1)
def test_skips():
    pytest.skip("not today")

@pytest.mark.mpiaio(ranks=1)
@pytest.mark.xfail(strict=True)
@pytest.mark.parametrize("works", [False, True])
def test_expected(works):
    assert works

@pytest.mark.mpiaio(rank=2)
def test_misspelt():
    pass

@pytest.mark.mpiaio(ranks=1)
class TestGroup:
    @pytest.mark.parametrize("text", ["a b::c[d]"])
    async def test_async(self, text):
        assert rank() == 0
"""


def test_outcomes_name_the_rank_and_the_cause(start, script, tmp_path):
    need_system_calls_in_proc()
    script(CASES, "test_cases.py")
    timers = ["--timeout=140", "-o", "faulthandler_timeout=140"]  # neither may hide the deadlock
    pytest_run = start(sys.executable, "-m", "pytest", "--junitxml=report.xml", *timers)
    result = pytest_run.finish(timeout=150)
    outcomes = {
        case.get("name"): " ".join(f"{part.tag} {part.get('message')} {part.text}" for part in case)
        for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    }
    receive = "receive from rank 1, tag 7"
    awaiting, in_c = ["test_cases.py:23", receive], 'test_cases.py", line 22, in test_hangs'
    expected = {
        "test_fails": ["failure", "rank 1 of 2 failed", "assert (1 * 7) == 0"],
        "test_hangs": ["failure", "timed out: rank 0, 1 did not finish in 10 s", *awaiting, in_c],
        "test_deadlocks": ["failure", "deadlock: rank 0, 1", "test_cases.py:28", receive],
        "test_crashes": ["failure", "rank 1 on", "killed by SIGKILL"],
        "test_leaves": ["failure", "rank 0 exited without finishing"],
        "test_skips": ["skipped", "not today"],
        "test_expected[False]": ["skipped"],
        "test_expected[True]": ["failure", "XPASS(strict)"],
        "test_misspelt": ["failure", "not rank"],
    }
    for name, words in expected.items():
        assert all(word in outcomes[name] for word in words), outcomes[name]
    assert outcomes["test_async[a b::c[d]]"] == ""
    assert "[1] said before failing" in result.stdout
    assert "rank 0, when it was ended" not in outcomes["test_hangs"]


@pytest.mark.mpiaio(ranks=[1, 3], env={"GREETING": "hello"})
def test_ranks_share_tmp_path(tmp_path, request, capsys):
    size = int(os.environ["PMI_SIZE"])
    assert f"ranks={size}" in request.node.name
    (tmp_path / os.environ["PMI_RANK"]).touch()
    wait_until(lambda: len(os.listdir(tmp_path)) == size, timeout=40)
    print(os.environ["GREETING"])
    assert capsys.readouterr().out == "hello\n"
