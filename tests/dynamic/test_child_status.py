"""A spawned job's failure counts for the status, unless a call has reported it to its parent."""

import textwrap

import pytest
from dynamic.other_jobs import program
from launching import is_alive

pytestmark = pytest.mark.parametrize("ranks", [1, None], ids=["launched", "plain"])


@pytest.fixture
def family(start_job, ranks):
    def family(parent, child):
        spawn = 'child = world.Spawn(sys.executable, ["-c", sys.argv[1]])\n'
        return start_job(program(spawn + textwrap.dedent(parent)), ranks, args=[program(child)])

    return family


@pytest.mark.parametrize(
    ("parent", "child", "status"),
    [
        ("child.send(1, 0)", "parent.recv(); 1 / 0", 1),
        ("pass", "time.sleep(2.5); sys.exit(3)", 3),
        ("MPI.Finalize()", "world.Abort()", 1),
        ("child.Disconnect()", "sys.exit(4)", 4),
        ("child.Disconnect()", "parent.Disconnect(); die()", 137),
        ("r = child.irecv(source=0)\nwhile not r.done(): time.sleep(0.01)", "die()", 137),
    ],
)
def test_unreported_failure_is_the_status(family, parent, child, status):
    result = family(parent, child).finish()
    assert result.status == status
    assert "no call reported that to its parent" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "parent",
    [
        "assert error_of(child.recv)",
        "assert error_of(child.Barrier)",
        """
        unread = child.irecv(source=0)
        while not unread.done():  # so that the barrier fails at its first step
            time.sleep(0.01)
        assert error_of(child.Barrier)
        """,
        "assert error_of(child.Merge)",
        "assert error_of(child.Disconnect)",
        "while not error_of(child.iprobe): time.sleep(0.01)",
        "assert error_of(MPI.Request.waitall, [child.irecv()], [])",
        "assert error_of(world.Spawn, 'false') and error_of(child.recv)",
        """
        async def main():
            [error] = await asyncio.gather(child.irecv(), return_exceptions=True)
            assert isinstance(error, MPI.Exception)
        asyncio.run(main())
        """,
    ],
)
def test_reported_failure_is_the_parents_to_judge(family, parent):
    assert "killed by SIGKILL" in family(parent, "die()").finish().check().stderr


def test_failure_of_an_abandoned_spawn_does_not_count(family):
    family("world.Ispawn('false').cancel(); child.Disconnect()", "pass").finish().check()


def test_report_of_one_child_does_not_cover_another(family):
    parent = """
        world.Spawn(sys.executable, ["-c", "from mpiaio import MPI; exit(5)"])
        assert error_of(child.recv)
    """
    assert family(parent, "die()").finish().status == 5


def test_failing_parent_keeps_its_status_and_does_not_wait(family):
    assert family("sys.exit(7)", "time.sleep(600)").finish(timeout=30).status == 7


def test_disconnected_child_outlives_its_parents_process(family, ranks, tmp_path):
    child = """
        parent.Disconnect()
        print(os.getpid())
        while not os.path.exists("go"):
            time.sleep(0.01)
    """
    job = family("child.Disconnect()", child)
    pid = job.line()
    if ranks is None:
        assert job.process.wait(30) == 0
    assert is_alive(pid)
    (tmp_path / "go").touch()
    job.finish().check()


def test_parent_that_takes_a_status_still_runs_its_c_exit_handlers(family):
    parent = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p
        libc["__cxa_atexit"](libc.puts, ctypes.c_void_p(libc.strdup(b"flushed")), None)
    """
    result = family(parent, "sys.exit(3)").finish()
    assert (result.status, result.lines) == (3, ["flushed"])


def test_parent_that_captures_its_own_output_does_not_wait_for_itself(start_job, ranks):
    """Jupyter's kernel does so, with a thread that has stopped by the time of the wait."""
    child = program("error_of(parent.recv); print('x' * 200_000)")
    parent = """
        reader, writer = os.pipe()
        os.dup2(writer, 1)
        world.Spawn(sys.executable, ["-c", sys.argv[1]])
    """
    result = start_job(program(parent), ranks, args=[child]).finish(timeout=20)
    assert result.status == (0 if ranks else 141)
