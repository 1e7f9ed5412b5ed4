"""A job ends as a whole, names who is to blame, and leaves nothing."""

import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from clusters.needs import need_programs
from launching import LAUNCHER, is_alive, state_of, wait_until

HOST = os.uname().nodename

# Rank 0 fails on a line of input, while the others wait for it.
FAILING = """
    import os, signal, sys, threading, time
    from mpiaio import MPI
    world = MPI.COMM_WORLD
    if world.rank == 2:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    world.Barrier()
    if world.rank == 0:
        print("ready")
        input()
        sys.stdout.write("last words")
        {}
    world.recv(source=0)
"""

# Each rank prints its own process id, the daemon's and a child's, and then holds the GIL.
STUCK = """
    import os, subprocess
    if os.environ["PMI_RANK"] != "2":
        from mpiaio import MPI
    print(os.getpid(), os.getppid(), subprocess.Popen(["sleep", "600"]).pid)
    if os.environ["PMI_RANK"] != "2":
        sum(range(10**18))
"""


@pytest.mark.parametrize(
    ("action", "status", "verdict"),
    [
        ("1 / 0", 1, "raised an exception"),
        (
            "threading.Thread(target=time.sleep, args=[600]).start(); 1 / 0",
            1,
            "raised an exception",
        ),
        ("sys.exit(3)", 3, "exited with status 3"),
        ("os.kill(os.getpid(), signal.SIGKILL)", 137, "was killed by SIGKILL"),
        ("world.Abort(42)", 42, "called Abort with code 42"),
        ("world.Abort(256)", 1, "called Abort with code 256"),
        ("world.Abort()", 1, "called Abort with code 0"),
    ],
)
def test_failing_rank_ends_the_job(start_job, runtime_dir, action, status, verdict):
    job = start_job(FAILING.format(action), 3)
    assert job.line() == "ready"
    result = job.finish("\n")
    assert (result.status, result.stdout) == (status, "last words")
    assert result.seconds < 2
    assert result.stderr.splitlines()[-1] == f"mpiaio-launch: rank 0 on {HOST} {verdict}"
    assert result.stderr.count("Traceback") == ("1 / 0" in action)
    assert not list(runtime_dir.glob("*/*"))


@pytest.mark.parametrize("leaving", ["pass", "MPI.Finalize(); input()", "os._exit(0)", None])
def test_waiting_for_a_finished_rank_raises(start_job, leaving):
    job = start_job(f"""
        import os
        if {leaving is None} and os.environ["PMI_RANK"] == "0":
            raise SystemExit  # it never joins
        from mpiaio import MPI
        if MPI.COMM_WORLD.rank == 0:
            {leaving}
        else:
            try:
                MPI.COMM_WORLD.recv(source=0)
            except MPI.Exception as error:
                print(error.Get_error_class() == MPI.ERR_PROC_FAILED)
    """)
    assert job.line() == "True"
    job.finish("\n").check()


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [("launcher", signal.SIGKILL, -9), ("daemon", signal.SIGKILL, 1), ("launcher", 15, 143)],
)
def test_killing_leaves_nothing(start_job, launch, runtime_dir, victim, number, status):
    job = start_job(STUCK, 3)
    ranks, daemons, children = zip(*(map(int, job.line().split()) for _ in range(3)), strict=True)
    assert Path(f"/proc/{daemons[0]}/comm").read_text() == "mpiaiod\n"
    os.kill(job.pid if victim == "launcher" else daemons[0], number)
    result = job.finish()
    assert result.status == status
    assert victim == "launcher" or f"lost the daemon on {HOST}" in result.stderr
    wait_until(lambda: not any(map(is_alive, ranks + children)), timeout=2)
    wait_until(lambda: not list(runtime_dir.iterdir()))
    launch("pass").check()


def test_next_launch_clears_up_after_both_are_killed(start_job, launch, runtime_dir):
    job = start_job(STUCK)
    ranks, daemons, _ = zip(*(map(int, job.line().split()) for _ in range(2)), strict=True)
    job.signal(signal.SIGSTOP)
    os.kill(daemons[0], signal.SIGKILL)
    job.signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, ranks)), timeout=2)
    launch("pass").check()
    assert not list(runtime_dir.glob("*/*"))


def test_ctrl_z_stops_the_ranks_too(start_job):
    job = start_job("import os, time; print(os.getpid()); time.sleep(600)")
    pids = [job.pid, job.line(), job.line()]
    job.signal(signal.SIGTSTP)
    wait_until(lambda: all(state_of(pid) == "T" for pid in pids))
    job.signal(signal.SIGCONT)
    wait_until(lambda: all(state_of(pid) == "S" for pid in pids))


class Screen:
    """A terminal, with a command as its foreground job."""

    def __init__(self, start, *command):
        self.master, self.slave = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.job = start("setsid", "--ctty", *command, **streams)
        self.text = ""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text, times=1):
        while self.text.count(text) < times:
            assert select.select([self.master], [], [], 30)[0], self.text
            self.text += os.read(self.master, 4096).decode()


@pytest.fixture
def on_screen(start, script):
    need_programs("setsid")
    screens = []

    def on_screen(text, ranks):
        screens.append(Screen(start, *LAUNCHER, "-n", ranks, script(text)))
        return screens[-1]

    yield on_screen
    for screen in screens:
        os.close(screen.master)
        os.close(screen.slave)


def test_ctrl_c_lets_every_rank_clean_up(on_screen):
    text = """
        import asyncio, time
        from mpiaio import MPI
        world = MPI.COMM_WORLD

        async def blocks():
            print("waiting")
            world.recv(source=0)

        try:
            if world.rank == 0:
                print("hello", input("name? "))
            if world.rank == 2:
                asyncio.run(blocks())
            print("waiting")
            world.recv(source=2)
        except KeyboardInterrupt:
            time.sleep(0.75 * world.rank)  # longer than a failed job's ranks are given
            print("cleaned up")
            raise
    """
    screen = on_screen(text, 3)
    screen.expect("name? ")
    screen.type("Ada\n")
    screen.expect("hello Ada")
    screen.expect("waiting", 3)
    screen.type("\x03")
    screen.expect("cleaned up\r", 3)
    assert screen.job.finish().status == 130
    assert os.get_blocking(screen.slave)


def test_second_ctrl_c_kills(on_screen):
    text = """
        import signal, time
        signal.signal(signal.SIGINT, lambda *_: print("ignored"))
        print("waiting")
        time.sleep(600)
    """
    screen = on_screen(text, 2)
    screen.expect("waiting", 2)
    screen.type("\x03")
    screen.expect("ignored", 2)
    screen.type("\x03")
    assert screen.job.finish(timeout=5).status == 130


def test_rank_behind_a_wrapper_in_another_group_is_ended(start, script):
    need_programs("setsid")
    text = "import os, time; from mpiaio import MPI; print(os.getpid()); time.sleep(600)"
    wrapper = f"setsid {sys.executable} {script(text)}; true"
    job = start(*LAUNCHER, "-n", 2, "sh", "-c", wrapper, stdin=subprocess.DEVNULL)
    pids = [job.line(), job.line()]
    job.signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)), timeout=2)
