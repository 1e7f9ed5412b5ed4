"""What a rank's exit does with its open files and unfinished writes."""

import os
import signal

import numpy as np
import pytest
from file.scripts import PRELUDE


def test_writes_that_nobody_waited_for_drain_at_exit(launch, tmp_path):
    script = """
        count = 100_000
        file.Set_view(8 * comm.rank, MPI.DOUBLE, MPI.DOUBLE.Create_resized(0, 24).Commit())
        for number in range(4):
            (file.Iwrite_all if number % 2 else file.Iwrite)(np.full(count, float(comm.rank)))
        MPI.File.Open(MPI.COMM_SELF, f"scratch{comm.rank}", file.amode | MPI.MODE_DELETE_ON_CLOSE)
    """
    assert launch(PRELUDE + script, 3).check().stderr == ""
    assert (np.fromfile(tmp_path / "data").reshape(400_000, 3) == np.arange(3)).all()
    assert not list(tmp_path.glob("scratch*"))


# Rank `early` reaches its end before the other goes on.
EARLY_END = """
        import atexit
        early = int(sys.argv[1])
        mine = str(comm.rank).encode() * 3
        if comm.rank == early:
            atexit.register(comm.send, None, 1 - early)
        else:
            comm.recv(source=early)
"""


@pytest.mark.parametrize(
    ("early", "calls", "expected"),
    [
        (0, "file.Iwrite_ordered(mine)", b"000111"),
        (1, "file.Write_ordered_begin(mine); sys.exit(0)", b"000111"),
        (0, "file.Iset_size(0); file.Iwrite_at(3 * comm.rank, mine)", b"000111"),
        (1, "file.Iseek_shared(2); file.Iwrite_shared(mine * comm.rank)", bytes(2) + b"111"),
        (0, "file.Iset_view(3 * comm.rank); file.Iwrite_all(mine); file.Iclose()", b"000111"),
    ],
)
def test_a_healthy_exit_waits_for_a_late_peer(launch, tmp_path, early, calls, expected):
    script = f"""
        try:
            sys.exit(3)  # a failure that was caught does not count
        except SystemExit as error:
            assert error.code == 3
        time.sleep(1.5 * (comm.rank != early))
        {calls}
    """
    assert launch(PRELUDE + EARLY_END + script, args=[early]).check().stderr == ""
    assert (tmp_path / "data").read_bytes() == expected


@pytest.mark.parametrize(
    "calls",
    [
        "file.Iwrite_shared(mine)",
        "file.Iwrite_shared(mine); MPI.Finalize()",
        "file.Iwrite_at(3 * comm.rank, mine)",
    ],
)
def test_rank_0_keeps_the_pointer_and_the_locks_for_a_late_peer(launch, tmp_path, calls):
    script = f"""
        file.Set_atomicity(True)
        other = MPI.File.Open(comm.Split(0, -comm.rank), "other", file.amode)  # rank 1 keeps it
        other.Iwrite_shared(b"x")
        mine = str(comm.rank).encode() * 3
        time.sleep(comm.rank)
        {calls}
    """
    assert launch(PRELUDE + script).check().stderr == ""
    assert (tmp_path / "data").read_bytes() in (b"000111", b"111000")
    assert (tmp_path / "other").read_bytes() == b"xx"


@pytest.mark.parametrize(
    ("write", "outcome"),
    [("Write_shared", "has finished"), ("Iwrite_shared", "deadlock: every rank is blocked")],
)
def test_waiting_for_a_rank_0_that_has_left_its_file_open(launch, write, outcome):
    script = f"""
        file.{write}(b"x")
        if comm.rank:
            comm.recv(source=0)
    """
    result = launch(PRELUDE + script, env={"MPIAIO_DEADLOCK_SECONDS": "1"}, timeout=30)
    assert result.status == 1 and outcome in result.stderr


def test_further_collective_calls_fail_and_release_a_rank_0_that_stays(launch):
    script = """
        other = MPI.File.Open(comm, "other", file.amode)
        if comm.rank == 0:
            file.Iwrite_shared(b"x")
            other.Iwrite_shared(b"x")
        comm.Barrier()
        for call in (file.Sync, file.Close, other.Close) if comm.rank else ():
            try:
                call()
            except MPI.Exception as error:
                print(error.Get_error_class() == MPI.ERR_PROC_FAILED)
    """
    assert launch(PRELUDE + script, 3, timeout=30).check().lines == ["True"] * 6


def test_rank_0_keeps_nothing_when_it_finalizes_on_its_way_to_failing(launch):
    script = """
        file.Iwrite_shared(b"x")
        time.sleep(1000 * comm.rank)
        try:
            raise KeyError
        finally:
            MPI.Finalize()
    """
    assert launch(PRELUDE + script, timeout=30).status == 1


@pytest.mark.parametrize("ending", ["pass", "MPI.Finalize(); print('went on')"])
def test_a_handlers_exit_with_0_does_not_end_the_wait(launch, tmp_path, ending):
    script = f"""
        import signal, threading
        from mpiaio._binding import sleeping

        def stop(*_):
            comm.isend(None, 1)
            sys.exit(0)

        def signal_when_waiting():
            while not (state.unusable and sleeping):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGTERM)

        state = file._state.file
        signal.signal(signal.SIGTERM, stop)
        if comm.rank:
            comm.recv(source=0)
            time.sleep(0.5)
        else:
            threading.Thread(target=signal_when_waiting, daemon=True).start()
        file.Iwrite_ordered(str(comm.rank).encode())
        if comm.rank == 0:
            {ending}
    """
    result = launch(PRELUDE + script).check()
    assert (result.lines, result.stderr, (tmp_path / "data").read_bytes()) == ([], "", b"01")


def test_a_failing_rank_writes_what_it_called_before_a_change_of_size(launch, tmp_path):
    script = """
        time.sleep(1000 * comm.rank)
        file.Iwrite_at_all(0, b"kept")
        file.Iset_size(100)
        sys.exit(3)
    """
    assert launch(PRELUDE + script, timeout=30).status == 3
    assert (tmp_path / "data").read_bytes() == b"kept"


@pytest.mark.parametrize("early", [0, 1])
def test_a_collective_write_outlasts_a_peer_that_never_joins_it(launch, tmp_path, early):
    script = """
        file.Iwrite_shared(b"")  # so that rank 0 has a reason to stay
        if comm.rank == early:
            file.Iwrite_at_all(1, b"kept")
            file.Isync()
    """
    assert launch(PRELUDE + EARLY_END + script, args=[early]).check().stderr == ""
    assert (tmp_path / "data").read_bytes() == b"\0kept"


@pytest.mark.parametrize(
    ("early", "calls"),
    [(0, "file.Iwrite_ordered(mine)"), (1, "file.Iset_size(1); file.Isync(); file.Iclose()")],
)
def test_a_write_that_is_lost_with_a_peer_fails_the_job(launch, early, calls):
    result = launch(PRELUDE + EARLY_END + f"        if comm.rank == early: {calls}", args=[early])
    assert result.status == 1 and "a write to a file was lost" in result.stderr


def test_a_shared_write_that_is_lost_with_rank_0_fails_the_job(launch):
    script = """
        if comm.rank == 1:
            try:
                comm.recv(source=0)
            except MPI.Exception:
                file.Iwrite_shared(b"x")
    """
    result = launch(PRELUDE + script)
    assert result.status == 1 and "keeps its shared pointer" in result.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [("raise KeyError", 1), ("return 3", 3), ("raise SystemExit(4)", 4), ("exit('bad')", 1)],
)
def test_a_failing_rank_does_not_wait_for_its_peers(launch, ending, status):
    script = f"""
        import sys, time
        from mpiaio import MPI

        def main():
            file = MPI.File.Open(MPI.COMM_WORLD, "data", MPI.MODE_RDWR | MPI.MODE_CREATE)
            time.sleep(1000 * MPI.COMM_WORLD.rank)
            file.Iwrite_ordered(b"x")
            file.Iset_size(0)
            file.Iwrite(b"x")
            {ending}

        sys.exit(main())
    """
    assert launch(script, timeout=30).status == status


def test_ctrl_c_ends_the_wait_at_exit_and_the_loss_is_reported(start_job):
    script = """
        import threading
        from mpiaio._binding import sleeping

        def tell_when_waiting():
            while not sleeping:
                time.sleep(0.01)
            print(os.getpid(), flush=True)

        time.sleep(1000 * comm.rank)
        file.Iwrite_ordered(b"x")
        threading.Thread(target=tell_when_waiting, daemon=True).start()
    """
    job = start_job(PRELUDE + script)
    os.kill(int(job.line()), signal.SIGINT)
    result = job.finish()
    assert result.status == 1 and "left before the others" in result.stderr


def test_a_write_that_fails_at_exit_is_reported(launch, tmp_path):
    script = """
        import os
        from mpiaio import MPI
        MPI.File.Open(MPI.COMM_SELF, "/dev/full", MPI.MODE_WRONLY).Iwrite(b"x")
        class Log:  # the interpreter's shutdown must still destroy the globals
            def __del__(self, write=os.write, fd=os.open("log", os.O_WRONLY | os.O_CREAT)):
                write(fd, b"buffered")
        log = Log()
    """
    result = launch(script, None)
    assert (tmp_path / "log").read_text() == "buffered"
    assert result.status == 1 and "cannot write '/dev/full': No space left" in result.stderr


def test_a_failure_that_only_an_unseen_close_raised_is_reported_at_exit(launch):
    script = """
        import contextlib
        from mpiaio import MPI
        files = [MPI.File.Open(MPI.COMM_SELF, "/dev/full", MPI.MODE_WRONLY) for _ in range(3)]
        for file in files:
            file.Iwrite(b"x")
        with contextlib.suppress(MPI.Exception):
            files[0].Close()
        files[1].Iclose()
        with files[2]:
            raise SystemExit
    """
    assert launch(script, None).stderr.count("cannot write '/dev/full'") == 2


def test_a_close_by_an_exception_does_not_hold_up_the_exit(launch):
    script = """
        try:
            if comm.rank == 0:
                comm.recv(source=1)
            with file:
                raise KeyError
        except (KeyError, MPI.Exception):
            pass
    """
    assert launch(PRELUDE + script, timeout=30).check().stderr == ""


def test_a_failure_that_such_a_close_finds_is_reported_at_exit(launch):
    script = """
        file = MPI.File.Open(comm, "/dev/full", MPI.MODE_WRONLY)
        time.sleep(1000 * comm.rank)
        try:
            with file:
                file.Iwrite(b"x")
                raise KeyError
        except KeyError:
            pass
    """
    result = launch(PRELUDE + script, timeout=30)
    assert result.status == 1 and "No space left" in result.stderr


def test_a_write_that_a_destructor_makes_too_late_is_no_success(launch):
    text = """
        from mpiaio import MPI

        class Log:
            def __del__(self):
                self.file.Write(b"last words")

        log = Log()
        log.file = MPI.File.Open(MPI.COMM_SELF, "log", MPI.MODE_CREATE | MPI.MODE_WRONLY)
    """
    result = launch(text, 1)
    assert result.status == 1 and "Log.__del__" in result.stderr


@pytest.mark.parametrize(
    ("call", "status"), [("File.Open(comm, 'log', mode).Write(b'x')", 1), ("closed.Close()", 0)]
)
def test_a_destructor_that_has_no_open_file(launch, call, status):
    text = f"""
        from mpiaio.MPI import COMM_SELF, MODE_CREATE, MODE_WRONLY, File

        class Log:
            def __del__(
                self, File=File, comm=COMM_SELF, mode=MODE_CREATE | MODE_WRONLY, closed=File()
            ):
                {call}

        log = Log()
    """
    assert launch(text, 1).status == status
