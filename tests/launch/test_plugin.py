"""The pytest plugin, as a user meets it."""

import asyncio
import os
import sys
import xml.etree.ElementTree as ElementTree

import pytest
from launching import wait_until

CASES = """
import os, signal, time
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

@pytest.mark.mpiaio(ranks=2, timeout=8)
def test_hangs():
    if rank() == 1:
        time.sleep(600)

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
    script(CASES, "test_cases.py")
    result = start(sys.executable, "-m", "pytest", "--junitxml=report.xml").finish(timeout=150)
    outcomes = {
        case.get("name"): " ".join(f"{part.tag} {part.get('message')} {part.text}" for part in case)
        for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    }
    expected = {
        "test_fails": ["failure", "rank 1 of 2 failed", "assert (1 * 7) == 0"],
        "test_hangs": ["failure", "timed out: rank", "1 did not finish in 8 s"],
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
    assert "in test_hangs" in result.stdout


@pytest.fixture
async def fixture_loop():
    return asyncio.get_running_loop()


@pytest.mark.mpiaio(ranks=1, loop=["uvloop", "asyncio"])
async def test_async_test_and_its_fixtures_share_the_chosen_loop(fixture_loop, request):
    assert fixture_loop is asyncio.get_running_loop()
    assert f"[{type(fixture_loop).__module__.split('.')[0]}]" in request.node.name


@pytest.mark.mpiaio(ranks=[1, 3], env={"GREETING": "hello"})
def test_ranks_share_tmp_path(tmp_path, request, capsys):
    size = int(os.environ["PMI_SIZE"])
    assert f"ranks={size}" in request.node.name
    (tmp_path / os.environ["PMI_RANK"]).touch()
    wait_until(lambda: len(os.listdir(tmp_path)) == size, timeout=40)
    print(os.environ["GREETING"])
    assert capsys.readouterr().out == "hello\n"
