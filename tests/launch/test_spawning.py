"""The daemon's side of Spawn and of published names, below the MPI calls that use it."""

import json
import os
import signal
import textwrap

import pytest
from launching import BIN, CLIENT, is_alive, wait_until

launched_or_not = pytest.mark.parametrize("ranks", [1, None], ids=["launched", "plain"])


@pytest.fixture
def start_client(start_job):
    def start_client(text, ranks=1, **options):
        return start_job(CLIENT + textwrap.dedent(text), ranks, **options)

    return start_client


@launched_or_not
def test_children_get_what_was_asked_for(start_client, script, tmp_path, ranks):
    (tmp_path / "bin").mkdir()
    (tmp_path / "work").mkdir()
    child = """
        import os, sys, time
        from mpiaio import MPI
        from mpiaio.runtime.process import job
        time.sleep(0.5)  # the parent has finished by then
        facts = job().appnum, os.path.basename(os.getcwd()), os.getenv("A")
        print(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.allreduce(1), *facts, *sys.argv[1:])
    """
    script(child, "bin/child.py")
    text = """
        os.environ["A"] = "inherited"
        first = client.SpawnCommand(["child.py", "x"], 1, "work", ["bin"], {"A": "given"})
        second = client.SpawnCommand([sys.executable, "bin/child.py"], 2)
        spawned = run(spawning([first, second]))
        assert len(set(spawned.cards)) == 3
    """
    assert start_client(text, ranks).finish().check().lines == [
        "0 3 0 work given x",
        f"1 3 1 {tmp_path.name} inherited",
        f"2 3 1 {tmp_path.name} inherited",
    ]


@launched_or_not
def test_failed_spawn_is_explained_and_the_parent_goes_on(start_client, ranks):
    text = """
        def attempt(*command, timeout=30, **more):
            program = client.SpawnCommand(command, 2, **more)
            print(error_of(spawning([program], timeout)))

        attempt("no-such-program")
        attempt("true", directory="nowhere")
        attempt("sh", "-c", "echo out of luck >&2; exit 5")
        attempt("true")
        attempt("sleep", "600", timeout=0.3)
        attempt("true", placement={"listed": {"a": 1}, "hostfile": {"b": {"slots": 1}}})
        attempt("true", exports={"A": "nul\\0"})
        spawn("pass")
    """
    expected = [
        "cannot run no-such-program",
        "no directory",
        "status 5 before it started MPI; its last error output was:\\nout of luck",
        "status 0 before it started MPI",
        "did not start MPI within 0.3 s",
        "the host file gives a no slot",
        "null byte",
    ]
    lines = start_client(text, ranks).finish().check().stdout.splitlines()
    for line, words in zip(lines, expected, strict=True):
        assert line.startswith("ERR_SPAWN") and words in line


@launched_or_not
@pytest.mark.parametrize("ending", ["1 / 0", "sys.exit(3)", "os.kill(os.getpid(), 9)"])
def test_failing_parent_ends_only_its_connected_children(start_client, tmp_path, ranks, ending):
    job = start_client(
        f"""
        child = "print(os.getpid())\\nwhile not os.path.exists('go'): time.sleep(0.05)"
        spawn({CLIENT!r} + "run(client.release(job))\\n" + child)
        input()
        spawn(child)
        input()
        {ending}
        """,
        ranks,
    )
    released = job.line()
    job.write("\n")
    connected = job.line()
    job.write("\n")
    wait_until(lambda: not is_alive(connected), timeout=3)
    assert is_alive(released)
    (tmp_path / "go").touch()
    assert job.finish().status != 0


@launched_or_not
def test_failing_child_ends_its_job_but_not_its_parent(start_client, ranks):
    job = start_client("spawn('print(os.getpid()); time.sleep(600)', 2); input()", ranks)
    first, second = job.line(), job.line()
    os.kill(int(first), signal.SIGKILL)
    wait_until(lambda: not is_alive(second), timeout=2)
    result = job.finish("\n")
    assert result.status == 137 and "no call reported that to its parent" in result.stderr


@launched_or_not
def test_names_and_ports_die_with_their_owner(start_client, start, ranks):
    waiter = start_client("""
        print(error_of(client.lookup(job, "calc")))
        print(error_of(client.lookup(job, "calc", 0.1)))
        assert client.lookup(job, "calc", 600).withdraw()
        print(run(client.lookup(job, "calc", 600)))
        print(error_of(client.publish(job, "calc", "mine")))
        print(error_of(client.unpublish(job, "calc", "a port")))
        input()
        print(error_of(client.lookup(job, "calc")))
    """)
    assert [waiter.line()[:8] for _ in range(2)] == ["ERR_NAME"] * 2
    owner = start_client(
        """
        from mpiaiod import unix_sockets
        port = unix_sockets.listen(path := client.port_path(job))
        run(client.publish(job, "brief", "other"))
        assert "another port" in error_of(client.unpublish(job, "brief", "wrong"))
        run(client.unpublish(job, "brief", "other"))
        run(client.publish(job, "calc", "a port"))
        print(os.getpid(), job.id, path)
        input()
        """,
        ranks,
        env={"PYTHONUNBUFFERED": "1"},
    )
    pid, job, path = owner.line().split()
    assert waiter.line() == "a port"
    assert [waiter.line()[:11] for _ in range(2)] == ["ERR_SERVICE"] * 2
    listed = json.loads(start(BIN / "mpiaio", "names", "--json").finish().check().stdout)
    assert listed == [{"name": "calc", "job": job, "rank": 0, "port": "a port"}]
    assert os.path.exists(path)
    os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: not os.path.exists(path))
    assert waiter.finish("\n").check().stdout.startswith("ERR_NAME")


def test_plain_python_can_be_killed_and_outlives_its_daemon(start_client, start):
    text = """
        spawn("print(os.getppid()); time.sleep(600)")
        input()
        spawn("print(os.getpid()); time.sleep(600)")
        time.sleep(600)
    """
    parent = start_client(text, None)
    daemon = int(parent.line())
    os.kill(daemon, signal.SIGKILL)
    wait_until(lambda: not is_alive(daemon))
    parent.write("\n")
    child = parent.line()
    jobs = json.loads(start(BIN / "mpiaio", "ps", "--json").finish().check().stdout)
    [spawned] = [job for job in jobs if job["parent"]]
    start(BIN / "mpiaio", "kill", spawned["parent"]).finish().check()
    assert parent.finish().status == -signal.SIGTERM
    assert not is_alive(child)
