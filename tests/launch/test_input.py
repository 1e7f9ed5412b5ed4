"""The launcher consumes no standard input that rank 0 does not read."""

import os
import pty
import socket
import sys
import termios

import pytest
from clusters.needs import need_programs
from launching import LAUNCHER

LINES = b"one\ntwo\nthree\n"


@pytest.fixture(params=["here", "elsewhere"])
def launcher(request, tmp_path):
    """With rank 0 on the launcher's node, or behind a relay as on another."""
    if request.param == "here":
        return [*LAUNCHER, "-n", 2]
    rsh = tmp_path / "rsh"
    rsh.write_text('#!/bin/sh\nexec sh -c "$2"\n')
    rsh.chmod(0o755)
    return [*LAUNCHER, "--rsh", rsh, "--hosts", "other,localhost"]


@pytest.fixture(params=["file", "pipe", "socket"])
def source(request, tmp_path):
    """A descriptor from which LINES can be read."""
    if request.param == "file":
        (tmp_path / "in").write_bytes(b"skipped\n" + LINES)
        reader = os.open(tmp_path / "in", os.O_RDONLY)
        os.read(reader, len("skipped\n"))
    else:
        is_pipe = request.param == "pipe"
        reader, writer = os.pipe() if is_pipe else (end.detach() for end in socket.socketpair())
        os.write(writer, LINES)
        os.close(writer)
    yield reader
    os.close(reader)


def test_only_what_rank_zero_reads_is_consumed(start, launcher, source):
    start(*launcher, "sleep", "0.2", stdin=source).finish().check()
    job = start(*launcher, "sh", "-c", "read line; echo $PMI_RANK $line", stdin=source)
    assert job.finish().check().lines == ["0 one", "1"]
    assert os.read(source, 100) == b"two\nthree\n"


def test_debugger_takes_only_its_commands(start, launcher):
    reader, writer = os.pipe()
    os.write(writer, b"p 6 * 7\nc\nfor rank 0\nleft\n")
    text = """if True:
        import os
        from mpiaio import MPI
        if MPI.COMM_WORLD.rank:
            breakpoint()
        MPI.COMM_WORLD.Barrier()
        print(os.read(0, 11))
    """
    output = start(*launcher, sys.executable, "-c", text, stdin=reader).finish().check().stdout
    assert "42" in output and "for rank 0" in output
    assert os.read(reader, 100) == b"left\n"
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("enlarges", [False, True])
def test_long_input_arrives_whole_and_its_rest_stays(start, launcher, tmp_path, enlarges):
    data = os.urandom(300_000)
    (tmp_path / "in").write_bytes(data)
    text = f"""if True:
        import fcntl, os
        if os.environ["PMI_RANK"] == "0":
            {enlarges} and fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 17)
            head = b""
            while len(head) < 200_001:
                head += os.read(0, 200_001 - len(head))
            open("head", "wb").write(head)
    """
    shell = 'cat in | { "$@"; cat >rest; }'
    start("sh", "-c", shell, "sh", *launcher, sys.executable, "-c", text).finish().check()
    assert (tmp_path / "head").read_bytes() == data[:200_001]
    assert (tmp_path / "rest").read_bytes() == data[200_001:]


@pytest.fixture
def terminal():
    """One at which LINES have been typed ahead."""
    need_programs("setsid")
    master, slave = pty.openpty()
    os.write(master, LINES)
    yield slave
    termios.tcflush(slave, termios.TCIOFLUSH)
    os.close(master)
    os.close(slave)


def test_lines_typed_ahead_stay_in_the_terminal(start, launcher, terminal):
    shell = '"$@" sh -c "read line; echo \\$line; sleep 0.2"; read line; echo next $line'
    job = start("setsid", "--ctty", "sh", "-c", shell, "sh", *launcher, stdin=terminal)
    # A terminal cannot be peeked at, so one line may be on its way to a rank on another node.
    following = ["two", "three"] if "--rsh" in launcher else ["two"]
    assert job.finish().check().lines in [["", f"next {word}", "one"] for word in following]


def test_job_in_the_background_leaves_the_terminal_to_the_shell(start, terminal):
    shell = 'set -m; "$@" timeout 0.5 head -n1 & wait; read line; echo next $line'
    job = start("setsid", "--ctty", "sh", "-c", shell, "sh", *LAUNCHER, stdin=terminal)
    assert job.finish().lines == ["next one"]
