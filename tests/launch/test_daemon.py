"""The daemon's life, its defences, and the `mpiaio` command."""

import contextlib
import json
import os
import pty
import random
import signal
import socket
import sys
from types import SimpleNamespace

import msgpack
import pytest
from clusters.needs import need_namespaces, need_programs, need_root
from launching import BIN, LAUNCHER, is_alive, wait_until

from mpiaiod import dial, unix_sockets, wire
from mpiaiod.armor import Armor

NOBODY = 65534
UNMANAGED = {"job": "j", "rank": 0, "size": 1, "command": []}


@pytest.fixture
def daemon(start, runtime_dir):
    running = start(BIN / "mpiaiod", "--foreground")
    [running.socket] = map(str, wait_until(lambda: list(runtime_dir.glob("*.sock"))))
    return running


def test_each_launch_has_its_own_daemon_which_leaves_with_it(start, runtime_dir):
    jobs = [start(*LAUNCHER, "sh", "-c", "echo $PPID; read line") for _ in range(10)]
    pids = {job.line() for job in jobs}
    assert len(pids) == 10
    assert len(json.loads(start(BIN / "mpiaio", "ps", "--json").finish().stdout)) == 10
    for job in jobs:
        job.finish("\n").check()
    assert not any(map(is_alive, pids))
    assert not list(runtime_dir.iterdir())


def test_ranks_hold_none_of_the_launchers_other_descriptors(start):
    reader, writer = os.pipe()
    check = f"test ! /proc/self/fd/{writer} -ef /proc/{os.getpid()}/fd/{writer}"
    start(*LAUNCHER, "sh", "-c", check, pass_fds=[writer]).finish().check()
    os.close(writer)
    os.close(reader)


@pytest.mark.parametrize("launcher", [LAUNCHER, [sys.executable]], ids=["launched", "plain"])
def test_ranks_and_spawned_ranks_start_in_their_own_launchs_container(start, script, launcher):
    need_namespaces()
    path = script("""
        import os, sys
        from mpiaio import MPI
        print(os.readlink("/proc/self/ns/mnt"), flush=True)
        if not MPI.Comm.Get_parent():
            MPI.COMM_SELF.Spawn(sys.executable, [__file__])
            input()
    """)
    inside = ["unshare", "--mount", "sh", "-c", 'readlink /proc/self/ns/mnt; exec "$@"', "sh"]
    jobs, seen = [], []
    for _ in range(2):
        jobs.append(start(*inside, *launcher, path))
        seen.append({jobs[-1].line() for _ in range(3)})
    assert len(seen[0]) == len(seen[1]) == 1 and seen[0] != seen[1]
    for job in jobs:
        job.finish("\n").check()


@pytest.mark.parametrize("ranks", [1, None], ids=["launched", "plain"])
def test_names_and_ports_outlast_another_launch_that_is_killed_whole(start_job, launch, ranks):
    serve = """
        import os, sys
        from mpiaio import MPI
        MPI.Publish_name(sys.argv[1], port := MPI.Open_port())
        print(os.getpid(), os.getppid(), flush=True)
        MPI.COMM_SELF.Accept(port).send(sys.argv[1], 0)
    """
    first = start_job(serve, 1, args=["first"])
    victims = [first.pid, *map(int, first.line().split())]
    second = start_job(serve, ranks, args=["second"])
    second.line()
    for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none can clean up for another
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_until(lambda: not any(map(is_alive, victims)))
    client = """
        from mpiaio import MPI
        MPI.Publish_name("first", MPI.Open_port())
        print(MPI.COMM_SELF.Connect(MPI.Lookup_name("second")).recv())
    """
    assert launch(client, ranks).check().lines == ["second"]
    second.finish().check()


def test_one_of_many_launches_gets_a_name(start_job):
    text = """
        from mpiaio import MPI
        print("ready")
        input()
        try:
            MPI.Publish_name("prize", MPI.Open_port())
            print("won")
        except MPI.Exception as error:
            print("lost" if error.Get_error_class() == MPI.ERR_SERVICE else error)
        input()
    """
    jobs = [start_job(text, 1) for _ in range(4)]
    assert [job.line() for job in jobs] == ["ready"] * 4
    for job in jobs:
        job.write("\n")
    assert sorted(job.line() for job in jobs) == ["lost"] * 3 + ["won"]


def test_long_runtime_directory(launch, tmp_path):
    directory = tmp_path / ("long: " * 30)
    text = "from mpiaio import MPI; print(MPI.COMM_WORLD.allreduce(1))"
    assert launch(text, env={"MPIAIO_RUNTIME_DIR": str(directory)}).check().lines == ["2", "2"]
    assert directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.chmod(0o770), "writable by others"),
        (lambda path: (path.rmdir(), path.touch()), "cannot use the runtime directory"),
        (lambda path: (need_root(), os.chown(path, NOBODY, -1)), "owned by user"),
    ],
)
def test_unsafe_runtime_directory_is_refused(start, runtime_dir, spoil, words):
    spoil(runtime_dir)
    for command in ([*LAUNCHER, "true"], [BIN / "mpiaiod", "--foreground"], [BIN / "mpiaio", "ps"]):
        result = start(*command).finish()
        assert result.status == 1
        assert words in result.stderr and str(runtime_dir) in result.stderr


def test_another_user_is_refused_even_if_the_modes_allow_it(daemon, start, script, runtime_dir):
    need_root()
    runtime_dir.chmod(0o711)
    os.chmod(daemon.socket, 0o777)
    other_user = script(f"""
        import os, socket
        from mpiaiod import wire
        sock = socket.socket(socket.AF_UNIX)
        os.chdir({str(runtime_dir)!r})
        os.setuid({NOBODY})
        sock.connect({os.path.basename(daemon.socket)!r})
        try:
            wire.call(sock, "hello", role="tool")
        except ConnectionError:
            print("dropped")
    """)
    assert start(sys.executable, other_user).finish().check().lines == ["dropped"]
    daemon.signal(signal.SIGTERM)
    assert f"refused a connection from user {NOBODY}" in daemon.finish().stderr


def test_foreground_daemon_starts_no_ranks_and_stops_cleanly(daemon, start, runtime_dir):
    job = start(*LAUNCHER, "sh", "-c", "echo $PPID; read line")
    assert job.line() != str(daemon.pid)
    daemon.signal(signal.SIGTERM)
    log = daemon.finish().check().stderr
    assert all(word in log for word in ("listening", "stopped"))
    job.finish("\n").check()
    assert not list(runtime_dir.iterdir())


def test_ranks_share_the_daemons_session_and_have_no_controlling_terminal(start):
    need_programs("setsid")
    master, slave = pty.openpty()
    on_terminal = ["setsid", "--ctty", *LAUNCHER]
    show = "import os; print(os.getsid(0) == os.getppid(), os.getpgid(0) == os.getpid())"
    job = start(*on_terminal, "-n", 2, sys.executable, "-c", show, stdin=slave)
    assert job.finish().check().lines == ["True True"] * 2
    result = start(*on_terminal, sys.executable, "-c", "open('/dev/tty')", stdin=slave).finish()
    assert result.status == 1 and "No such device" in result.stderr
    os.close(master)
    os.close(slave)


def frame(value):
    body = msgpack.packb(value)
    return len(body).to_bytes(4, "big") + body


def test_bad_clients_do_no_harm(start, runtime_dir):
    job = start(*LAUNCHER, "sh", "-c", "echo $PPID; read line; echo $line")
    daemon = SimpleNamespace(pid=job.line(), socket=str(next(runtime_dir.glob("*.sock"))))
    descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    rng = random.Random(1)
    values = [None, -1, 2.5, float("nan"), "x", b"y", [], {}, [[1]]]
    ops = "start cards input written signal end drop lookup publish withdraw card spawn kill reply"
    fields = "id job rank name port ticket timeout size facts programs"
    hellos = [
        b"",
        *(
            frame({"op": "hello", "id": 0, "role": role})
            for role in ("tool", "singleton_launcher", "rank")
        ),
        frame({"op": "hello", "id": 0, "role": "unmanaged", **UNMANAGED}),
    ]
    for _ in range(400):
        message = {field: rng.choice(values) for field in rng.sample(fields.split(), 8)}
        message["op"] = rng.choice(ops.split())
        with unix_sockets.connect(daemon.socket) as sock, contextlib.suppress(ConnectionError):
            sock.sendall(rng.choice(hellos) + frame(message) * 2)
            sock.shutdown(socket.SHUT_WR)
            while sock.recv(4096):
                pass
    too_long = (wire.MAX_FRAME + 1).to_bytes(4, "big")
    for garbage in (too_long, b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\1\xc1", bytes(4), frame([1])):
        with unix_sockets.connect(daemon.socket) as sock:
            sock.settimeout(10)
            sock.sendall(garbage)
            assert sock.recv(1) == b""
    with unix_sockets.connect(daemon.socket) as half:
        half.sendall(frame({"op": "hello"})[:6])
        start(*LAUNCHER, "true").finish().check()
    wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) <= descriptors)
    assert job.finish("unharmed\n").check().lines == ["unharmed"]


def test_client_that_stops_reading_is_dropped(daemon, start):
    sock, _ = dial.greet(daemon.socket, "unmanaged", **UNMANAGED)
    with sock:
        wire.call(sock, "publish", name="big", port="x" * 1_000_000)
        request = wire.pack({"op": "lookup", "id": 1, "name": "big"})
        sock.sendall(request * 10)
        start(*LAUNCHER, "true").finish().check()
        sock.settimeout(30)
        with pytest.raises(ConnectionError):
            for _ in range(100_000):
                sock.sendall(request)
    assert json.loads(start(BIN / "mpiaio", "names", "--json").finish().check().stdout) == []


def test_messages_survive_any_cutting_and_noise_between_lines():
    rng = random.Random(2)
    messages = [{"op": "x", "data": rng.randbytes(rng.randrange(300))} for _ in range(200)]
    noise = [b"", b"Welcome!\r\n", b"no newline"]
    stream = b"".join(rng.choice(noise) + Armor.wrap(wire.pack(message)) for message in messages)
    armor, decoder, received = Armor(), wire.Decoder(), []
    while stream:
        size = rng.randrange(1, 500)
        decoder.feed(armor.unwrap(stream[:size]))
        stream = stream[size:]
        received += iter(decoder.take, None)
    assert received == messages


def test_ps_and_kill(start, runtime_dir):
    def mpiaio(*words):
        return start(BIN / "mpiaio", *words).finish()

    assert json.loads(mpiaio("ps", "--json").check().stdout) == []
    assert not list(runtime_dir.iterdir())
    job = start(*LAUNCHER, "-n", 2, "sh", "-c", "echo $PMI_RANK $$; sleep 600")
    pids = sorted([job.line(), job.line()])
    [listed] = json.loads(mpiaio("ps", "--json").check().stdout)
    assert [f"{rank['rank']} {rank['pid']}" for rank in listed["ranks"]] == pids
    assert mpiaio("ps").stdout.count(listed["job"]) == 2
    unknown = mpiaio("kill", "nonesuch")
    assert unknown.status == 1 and "no job 'nonesuch'" in unknown.stderr
    bystander = start(*LAUNCHER, "sh", "-c", "echo up; read line")
    bystander.line()
    job.signal(signal.SIGSTOP)  # the daemon manages without the launcher
    mpiaio("kill", listed["job"][:8]).check()
    assert not any(is_alive(rank["pid"]) for rank in listed["ranks"])
    job.signal(signal.SIGCONT)
    result = job.finish()
    assert result.status == 143 and "mpiaio kill" in result.stderr
    bystander.finish("\n").check()


def test_launches_in_different_locales_share_names(start_job, launch):
    server = """
        from mpiaio import MPI
        MPI.Publish_name("caf\\xe9", "port")
        print("ready")
        input()
    """
    job = start_job(server, 1, env={"LC_ALL": "C.UTF-8"})
    job.line()
    client = 'from mpiaio import MPI; print(MPI.Lookup_name("caf\\xe9"))'
    assert launch(client, 1, env={"LC_ALL": "C", "PYTHONUTF8": "0"}).check().lines == ["port"]
    job.finish("\n").check()


def test_output_that_is_lost_after_the_job_has_ended_counts(start, tmp_path):
    reader, writer = os.pipe()
    flood = "echo $PPID >daemon; head -c 200000 /dev/zero; touch flooded"
    job = start(*LAUNCHER, "sh", "-c", flood, stdout=writer)
    wait_until((tmp_path / "flooded").exists, timeout=30)
    wait_until(lambda: not is_alive(int((tmp_path / "daemon").read_text())), timeout=30)
    os.close(reader)
    os.close(writer)
    assert job.finish().status == 141
