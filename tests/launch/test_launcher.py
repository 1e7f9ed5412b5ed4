"""Starting programs, and their input and output."""

import json
import os
import subprocess
import sys
import time

import pytest
from clusters.needs import need_programs
from launching import LAUNCHER, wait_until

WHO = "from mpiaio import MPI; print(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)"


def test_runs_scripts_modules_and_commands(start, script):
    script(WHO, "who.py")
    for arguments in (
        ["-n", 2, "who.py"],
        ["-np", 2, "--oversubscribe", "--allow-run-as-root", "-m", "who"],
        ["-n", 2, "--", sys.executable, "who.py"],
        ["-n", 2, "bash", "-c", f"{sys.executable} who.py; true"],
        ["-n", 2, "sh", "-c", "echo $PMI_RANK $PMI_SIZE"],
    ):
        assert start(*LAUNCHER, *arguments).finish().check().lines == ["0 2", "1 2"]


def test_more_ranks_than_cores(start):
    result = start(*LAUNCHER, "-n", 48, "sh", "-c", "echo $PMI_RANK").finish().check()
    assert sorted(map(int, result.lines)) == list(range(48))


def test_arguments_arrive_as_typed(launch):
    words = ["-n", "3", "--help", "--", "a b", "'\"", "$HOME", "", "\udcff", "*"]
    result = launch("import sys; print(ascii(sys.argv[1:]))", 1, args=words)
    assert result.check().lines == [ascii(words)]


def test_several_programs_share_a_world(start, script):
    show = """
        import sys
        from mpiaio import MPI
        world = MPI.COMM_WORLD
        print(world.rank, sys.argv, world.Get_attr(MPI.APPNUM), world.Get_attr(MPI.UNIVERSE_SIZE))
    """
    script(show, "a.py"), script(show, "b.py")
    words = ["--universe-size", "9", "-n", "1", "a.py", "x", ":", "-n", "2", "b.py"]
    assert start(*LAUNCHER, *words).finish().check().lines == [
        "0 ['a.py', 'x'] 0 9",
        "1 ['b.py'] 1 9",
        "2 ['b.py'] 1 9",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("-n 3 no-such-program", 127, "no-such-program"),
        ("-n 3 missing.py", 127, "missing.py"),
        ("-n 1 sleep 60 : -n 1 ./missing", 127, "./missing"),
        ("-n 2 /etc/passwd", 126, "Permission denied"),
        ("-n 0 true", 2, "not '0'"),
        ("-n -1 true", 2, "not '-1'"),
        ("-n 999999999 true", 2, "over the limit"),
        ("-n 2", 2, "no program"),
        ("-n 2 true :", 2, "no program"),
        ("--frobnicate true", 2, "--frobnicate"),
        ("-x NOT_SET_ANYWHERE true", 2, "NOT_SET_ANYWHERE is not set"),
        ("--hosts=-oProxyCommand=x true", 2, "is not a host name"),
    ],
)
def test_bad_command_gets_one_line(start, arguments, status, words):
    result = start(*LAUNCHER, *arguments.split()).finish()
    assert (result.status, result.stdout) == (status, "")
    [line] = result.stderr.splitlines()
    assert words in line


def test_ranks_get_the_callers_context_and_not_the_daemons(start, start_job, script, tmp_path):
    need_programs("taskset")
    first = start_job("print('up'); input()", 1, env={"ONLY_FIRST": "1"})
    first.line()
    report = script("""
        import json, os, resource, signal
        print(json.dumps([
            os.getcwd(), os.umask(0), resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            sorted(os.sched_getaffinity(0)), *map(os.getenv, ["ONLY_FIRST", "A", "B"]),
            signal.getsignal(signal.SIGINT) is signal.default_int_handler,
        ]))
    """)
    (tmp_path / "sub").mkdir()
    cpu = max(os.sched_getaffinity(0))
    shell = f'cd sub; umask 027; ulimit -Sn 333; exec taskset -c {cpu} "$@"'
    second = start("sh", "-c", shell, "sh", *LAUNCHER, "-x", "B=x=y", report, env={"A": "1"})
    expected = [str(tmp_path / "sub"), 0o27, 333, [cpu], None, "1", "x=y", True]
    assert json.loads(second.finish().check().stdout) == expected


def test_binding_gives_ranks_different_cores(launch):
    text = "import os; print(sorted(os.sched_getaffinity(0)))"
    everything = sorted(os.sched_getaffinity(0))
    assert launch(text).check().lines == [str(everything)] * 2
    first, second = map(json.loads, launch(text, options=["--bind-to", "core"]).check().lines)
    assert set(first).isdisjoint(second) or first == second == everything[:2]


def test_lines_stay_whole_and_in_order(launch):
    text = """
        import os, sys
        rank = os.environ["PMI_RANK"]
        for i in range(200):
            print(rank, i, rank * (i * 499))
        sys.stderr.write("no newline")
    """
    result = launch(text, 4, options=["--tag-output"]).check()
    for rank in "0123":
        own = [line for line in result.stdout.splitlines() if line.startswith(f"[{rank}] ")]
        assert own == [f"[{rank}] {rank} {i} {rank * (i * 499)}" for i in range(200)]
    assert sorted(result.stderr.splitlines()) == [f"[{rank}] no newline" for rank in range(4)]


def test_lines_stay_whole_behind_a_slow_reader(start_job):
    reader, writer = os.pipe()
    job = start_job("for _ in range(3000): print('x' * 998)", 3, stdout=writer)
    os.close(writer)
    with open(reader) as output:
        lines = [output.readline()]
        time.sleep(1.5)
        lines += output
    job.finish().check()
    assert (len(lines), set(lines)) == (9000, {"x" * 998 + "\n"})


def test_prompt_shows_and_input_goes_to_rank_zero(start_job, tmp_path):
    text = """
        import os, sys
        if os.environ["PMI_RANK"] == "0":
            print("hello", input("name? "))
        else:
            assert sys.stdin.read() == ""
    """
    with open(tmp_path / "out", "w") as out:
        job = start_job(text, stdout=out)
    wait_until(lambda: (tmp_path / "out").read_text() == "name? ")
    job.finish("Ada\n").check()
    assert (tmp_path / "out").read_text() == "name? hello Ada\n"


def test_binary_data_passes_through_unchanged(start, tmp_path):
    data = os.urandom(5_000_000)
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        start(*LAUNCHER, "-n", 2, "cat", stdin=source, stdout=sink).finish().check()
    assert (tmp_path / "out").read_bytes() == data


def test_slow_reader_holds_the_ranks_up_and_a_closed_one_ends_them(start):
    reader, writer = os.pipe()
    job = start(*LAUNCHER, "-n", 2, "yes", stdout=writer)
    os.close(writer)
    os.read(reader, 1)
    time.sleep(1)
    with open(f"/proc/{job.pid}/statm") as memory:
        assert int(memory.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") < 50e6
    os.close(reader)
    result = job.finish()
    assert (result.status, result.stderr) == (141, "")


def test_output_that_cannot_be_written_is_a_failure(start):
    with open("/dev/full", "w") as full:
        result = start(*LAUNCHER, "echo", "lost", stdout=full).finish()
    assert result.status == 1
    assert "No space left" in result.stderr


def test_a_write_that_fails_after_the_launchers_loop_has_stopped_is_reported(start):
    text = """if True:
        from mpiaiod.launch.terminal import Terminal
        from mpiaiod.reactor import Reactor
        terminal = Terminal(Reactor(), lambda error: None)
        terminal.write(2, "rank", b"", b"unfinished")
        terminal.write(1, "rank", b"", b"lost")
        terminal.close(None)
    """
    with open("/dev/full", "w") as full:
        result = start(sys.executable, "-c", text, stdout=full).finish()
    cause = "cannot write the job's output: No space left on device"
    assert result.stderr == f"unfinished\nmpiaio-launch: {cause}\n"


def test_closed_standard_streams_do_no_harm(start):
    start("sh", "-c", '"$@" <&- >&-', "sh", *LAUNCHER, "-n", 2, "echo", "x").finish().check()


def test_children_of_a_rank_are_not_that_rank(launch):
    text = f"""
        import multiprocessing, os, subprocess, sys
        early = dict(os.environ)
        from mpiaio import MPI

        def report():
            print("child", MPI.COMM_WORLD.size)

        if __name__ == "__main__":
            if MPI.COMM_WORLD.rank == 1:
                for method in ("fork", "spawn"):
                    child = multiprocessing.get_context(method).Process(target=report)
                    child.start()
                    child.join()
                    assert child.exitcode == 0
                who = [sys.executable, "-c", {WHO!r}]
                subprocess.run(who, check=True)
                subprocess.run(who, check=True, env=early)
                subprocess.run([{str(LAUNCHER[0])!r}, "-n", "3", *who], check=True)
            assert MPI.COMM_WORLD.allreduce(1) == 2
    """
    assert launch(text).check().lines == ["0 1", "0 1", "0 3", "1 3", "2 3", "child 1", "child 1"]


def test_second_program_in_a_rank_is_refused(start, script):
    run = f"{sys.executable} {script(WHO)}"
    result = start(*LAUNCHER, "sh", "-c", f"{run}; {run}", stdin=subprocess.DEVNULL).finish()
    assert (result.status, result.lines) == (1, ["0 1"])
    assert "an earlier program has run as rank 0" in result.stderr


def test_plain_python_is_a_world_of_one_without_a_daemon(launch, runtime_dir):
    assert launch(WHO, None).check().lines == ["0 1"]
    assert not list(runtime_dir.iterdir())


def test_a_job_on_one_node_loads_nothing_for_other_nodes(launch):
    text = """
        import sys
        from mpiaio import MPI
        MPI.COMM_WORLD.Barrier()
        unwanted = {f"mpiaio.runtime.{name}" for name in ("fabric", "fabric_links", "handshake")}
        unwanted |= {"hmac", "subprocess"}
        print(sorted(unwanted & set(sys.modules)))
    """
    result = launch(text, env={"MPIAIO_TRANSPORT": "auto", "PYTHONPROFILEIMPORTTIME": "1"}).check()
    assert result.lines == ["[]"] * 2
    assert "mpiaiod.launch.launcher" in result.stderr and "remote_node" not in result.stderr
