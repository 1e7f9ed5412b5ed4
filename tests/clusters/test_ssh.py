"""Jobs across hosts that ssh reaches."""

import json
import signal
import sys
import textwrap
import time

import pytest
from launching import CHECKPOINT, CLIENT, descendants, signal_each, wait_until

LAUNCH = ["mpiaio-launch", "--hostfile", "hostfile"]

CUT_OFF = """add table inet cut
add chain inet cut i { type filter hook input priority 0; }
add chain inet cut o { type filter hook output priority 0; }
add rule inet cut i iifname eth0 drop
add rule inet cut o oifname eth0 drop"""

SLEEPER = """
    import time
    from mpiaio import MPI
    MPI.COMM_WORLD.Barrier()
    print("up")
    time.sleep(600)
"""


def test_job_spans_the_hosts(ssh_hosts):
    script = ssh_hosts.script("""
        import json, os, sys
        from mpiaio import MPI
        from mpiaio.runtime.process import job
        world = MPI.COMM_WORLD
        typed = world.bcast(input() if world.rank == 0 else None)
        facts = [os.uname().nodename, job().launcher_route, os.getenv("A"), typed, *sys.argv[1:]]
        assert (os.getcwd(), sys.executable) == world.bcast((os.getcwd(), sys.executable))
        if facts := world.gather(facts):
            print(json.dumps(facts))
    """)
    words = ["a b", "'\"", "$HOME"]
    job = ssh_hosts.start("mpiaio-launch", "--hosts", "hostC,hostA:2", "-x", "A=1", script, *words)
    assert json.loads(job.finish("typed\n").check().stdout) == [
        [host, f"198.51.100.{number}", "1", "typed", *words]
        for host, number in [("hostC", 3), ("hostA", 1), ("hostA", 1)]
    ]


def test_names_and_spawn_across_hosts(ssh_hosts):
    text = """
        world = MPI.COMM_WORLD
        if world.rank == 1:
            run(client.publish(job, "name", "port"))
        assert run(client.lookup(job, "name", 30)) == "port"
        assert error_of(client.publish(job, "name", "mine")).startswith("ERR_SERVICE")
        world.Barrier()
        if world.rank == 2:
            spawn("print(os.uname().nodename, MPI.COMM_WORLD.allreduce(1))", 2, host="hostA,hostB")
            lost = client.SpawnCommand(["true"], 1, placement={"listed": {"nowhere": 1}})
            assert "nowhere" in error_of(spawning([lost]))
            while not error_of(client.lookup(job, "name")):  # until its owner has finished
                time.sleep(0.05)
    """
    result = ssh_hosts.run(*LAUNCH, ssh_hosts.script(CLIENT + textwrap.dedent(text))).check()
    assert result.lines == ["hostA 2", "hostB 2"]


def test_failure_and_kill_reach_every_host(ssh_hosts):
    script = ssh_hosts.script("""
        import os
        from mpiaio import MPI
        if MPI.COMM_WORLD.rank == 2:
            os.kill(os.getpid(), 9)
        MPI.COMM_WORLD.Barrier()
    """)
    result = ssh_hosts.run(*LAUNCH, script)
    assert result.status == 137
    assert result.stderr == "mpiaio-launch: rank 2 on hostC was killed by SIGKILL\n"

    script = ssh_hosts.script(SLEEPER)
    job = ssh_hosts.start("sh", "-c", '"$@" & read line; kill -9 $!', "sh", *LAUNCH, script)
    assert [job.line() for _ in range(3)] == ["up"] * 3
    listing = ssh_hosts.run("mpiaio", "ps").check().stdout
    assert all(host in listing for host in ("hostA", "hostB", "hostC"))
    job.finish("\n")
    wait_until(lambda: not ssh_hosts.is_running(script))


@pytest.mark.parametrize("everyone", [False, True])
def test_sigterm_reaches_every_host_once(ssh_hosts, everyone):
    script = ssh_hosts.script(CHECKPOINT.format(before="", after="time.sleep(1.5)"))
    job = ssh_hosts.start(*LAUNCH, script)
    assert [job.line() for _ in range(3)] == ["ready"] * 3
    family = descendants(job.pid)[1:]  # below nsenter; the ssh clients are among them
    signal_each(family if everyone else family[:1], signal.SIGTERM)
    assert job.finish().check().lines == ["saved after 1 signal"] * 3


def test_hosts_that_cannot_be_used_are_named(ssh_hosts):
    hide = f"mount -t tmpfs tmpfs {sys.prefix}/bin"
    ssh_hosts.run("ssh", "hostB", hide).check()
    ssh_hosts.run("ip", "netns", "exec", "hostC", "nft", CUT_OFF).check()
    causes = {"nowhere": "resolve", "hostB": "No such file", "hostC": ""}
    for host, cause in causes.items():
        result = ssh_hosts.run("mpiaio-launch", "--hosts", f"hostA,{host}", "echo", "ran")
        assert (result.status, result.stdout) == (1, "")
        assert f"cannot start mpiaio on {host}" in result.stderr and cause in result.stderr
        assert result.seconds < 15


SHRINKER = """
    import os, sys, time
    from mpiaio import MPI
    comm = MPI.COMM_WORLD
    comm.alltoall([None] * 3)
    print("up")
    if comm.rank == 2:
        time.sleep(float(sys.argv[1]))
        os.kill(os.getpid(), 9)
    try:
        comm.recv(source=2)
    except MPI.ProcessFailed as error:
        print(error.ranks, comm.Shrink().allgather(os.uname().nodename))
"""
SURVIVORS = ["(2,) ['hostA', 'hostB']"] * 2


def test_survivors_on_other_hosts_go_on(ssh_hosts):
    result = ssh_hosts.run(*LAUNCH, "--on-failure", "continue", ssh_hosts.script(SHRINKER), 0.3)
    assert result.check().lines == SURVIVORS + ["up"] * 3
    assert result.stderr == "mpiaio-launch: rank 2 on hostC was killed by SIGKILL\n"


def test_a_pool_uses_the_hosts_of_its_launch(ssh_hosts):
    script = ssh_hosts.script("""
        import os, time
        from mpiaio.futures import Pool, WorkerDied
        def where(_):
            time.sleep(0.05)
            return os.uname().nodename
        with Pool() as pool:
            for _ in range(2):
                while len(pool.pids) < pool.size:
                    time.sleep(0.01)
                print(sorted(set(pool.map(where, range(6)))))
                assert isinstance(pool.submit(os._exit, 1).exception(), WorkerDied)
    """)
    assert ssh_hosts.run(*LAUNCH, "-n", 1, script).check().lines == ["['hostB', 'hostC']"] * 2


def test_cut_off_host_ends_its_job_but_a_busy_one_does_not(ssh_hosts):
    survivor = ssh_hosts.start(*LAUNCH, "--with-ft", "ulfm", ssh_hosts.script(SHRINKER), 600)
    assert [survivor.line() for _ in range(3)] == ["up"] * 3
    holds_the_gil = (
        "import ctypes; from mpiaio import MPI; print('up'); ctypes.PyDLL(None).sleep(22)"
    )
    busy = ssh_hosts.start("mpiaio-launch", "--hosts", "hostB", ssh_hosts.script(holds_the_gil))
    script = ssh_hosts.script(SLEEPER)
    job = ssh_hosts.start(*LAUNCH, script)
    assert [job.line() for _ in range(3)] == ["up"] * 3
    ssh_hosts.run("ip", "netns", "exec", "hostC", "nft", CUT_OFF).check()
    deadline = time.monotonic() + 30
    result = job.finish(timeout=30)
    assert result.status == 1
    assert "lost hostC" in result.stderr
    wait_until(lambda: not ssh_hosts.is_running(script), deadline - time.monotonic())
    busy.finish().check()
    assert survivor.finish().check().lines == SURVIVORS
