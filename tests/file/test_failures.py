"""Full disks, short transfers, ranks that fail or leave, and the exit."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import time
from unittest import mock

import numpy as np
import pytest
from launching import wait_until
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.collectives import inner

comm = MPI.COMM_WORLD
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE

PRELUDE = """
        import os, sys, time
        import numpy as np
        from mpiaio import MPI
        comm = MPI.COMM_WORLD
        file = MPI.File.Open(comm, "data", MPI.MODE_RDWR | MPI.MODE_CREATE)
"""


def interleave(file):
    filetype = MPI.DOUBLE.Create_resized(0, 8 * comm.size).Commit()
    file.Set_view(8 * comm.rank, MPI.DOUBLE, filetype)


@pytest.mark.mpiaio(ranks=3)
async def test_a_full_disk():
    data = np.ones(10_000)
    file = MPI.File.Open(comm, "/dev/full", MPI.MODE_WRONLY, MPI.Info.Create({"cb_nodes": "1"}))
    for write in (file.Write, file.Write_shared, file.Write_all, file.Write_ordered):
        with raises_class(MPI.ERR_NO_SPACE, "/dev/full"):
            write(data)
        if write in (file.Write_all, file.Write_ordered):
            with raises_class(MPI.ERR_NO_SPACE, "/dev/full"):
                write(data if comm.rank == 1 else data[:0])
    interleave(file)
    for write in (file.Iwrite, file.Iwrite_all):
        with raises_class(MPI.ERR_NO_SPACE, "/dev/full"):
            await write(data)
    await asyncio.gather(file.Iwrite(data), return_exceptions=True)
    file.Close()  # every failure has been seen

    file = MPI.File.Open(comm, "/dev/full", MPI.MODE_WRONLY)
    if comm.rank == 2:
        file.Iwrite(data)
    with raises_class(MPI.ERR_NO_SPACE, "nobody waited"):
        file.Close()
    assert not file


@pytest.mark.mpiaio(ranks=3)
def test_a_disk_that_fills_in_mid_write_on_one_rank(tmp_path):
    path, data = tmp_path / "data", np.ones(100_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    comm.alltoall([None] * comm.size)  # the limit would also apply to a new link's memory
    with MPI.File.Open(comm, path, NEW, MPI.Info.Create({"cb_buffer_size": "65536"})) as file:
        if comm.rank == 1:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_001, limits[1]))
            with raises_class(MPI.ERR_NO_SPACE, str(path)):
                file.Write(data)
            assert file.size == 500_001
        interleave(file)
        with raises_class(MPI.ERR_NO_SPACE, str(path)):
            file.Write_at_all(0, data)
        if comm.rank == 1:
            with raises_class(MPI.ERR_NO_SPACE, str(path)):
                file.Write_at(0, data)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        file.Write_at_all(0, data)
    assert np.fromfile(path).tolist() == [1] * 300_000


@pytest.mark.mpiaio(ranks=2)
def test_short_transfers_are_continued(tmp_path, monkeypatch):
    pwrite, preadv = os.pwrite, os.preadv
    monkeypatch.setattr(os, "pwrite", lambda fd, data, at: pwrite(fd, data[:1001], at))
    monkeypatch.setattr(os, "preadv", lambda fd, data, at: preadv(fd, [data[0][:999]], at))
    whole = np.arange(20_000.0)
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Write_at_all(0, -whole)
        file.Read_at(0, got := np.empty_like(whole))
        assert (got == -whole).all()
        interleave(file)
        file.Write_at_all(0, whole[comm.rank :: 2])
        for read in (file.Read_at, file.Read_at_all):
            read(0, got := np.empty(10_000))
            assert (got == whole[comm.rank :: 2]).all()


@pytest.mark.mpiaio(ranks=1)
def test_a_read_past_the_end_gives_its_true_count(tmp_path):
    (tmp_path / "data").write_bytes(b"0123456789" * 10_000)
    status = MPI.Status()
    with MPI.File.Open(comm, tmp_path / "data") as file:
        for extent, offset, expected in [
            (4, 99_997, b"789"),
            (4, 200_000, b""),
            (7, 57_136, b"89015678"),
            (49_999, 0, b"0123901289"),
        ]:
            file.Set_view(0, MPI.BYTE, MPI.INT.Create_resized(0, extent).Commit())
            file.Read_at(offset, got := bytearray(b"-" * 20), status)
            assert (got, status.Get_count()) == (expected.ljust(20, b"-"), len(expected))


@pytest.mark.mpiaio(ranks=3)
def test_one_ranks_bad_argument_fails_the_collective_everywhere(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        interleave(file)
        for culprit in (0, 2):
            guilty = comm.rank == culprit
            with raises_class(MPI.ERR_ARG, "-1"):
                file.Write_at_all(-1 if guilty else 0, np.ones(9))
            with pytest.raises(TypeError if guilty else MPI.Exception):
                file.Read_ordered(None if guilty else np.ones(9))
            with raises_class(MPI.ERR_NOT_SAME, "'Sync'"):
                file.Sync() if guilty else file.Write_all(np.ones(9))
        assert (file.size, file.Get_position_shared()) == (0, 0)
        file.Write_at_all(0, np.ones(9))
        assert file.size == 8 * 27


@pytest.mark.mpiaio(ranks=2)
def test_an_exception_in_one_ranks_with_block_hangs_nobody(tmp_path):
    expected = KeyError if comm.rank else MPI.Exception
    with pytest.raises(expected), MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        if comm.rank:
            raise KeyError
        file.Write_all(b"x")
    assert not file


def test_an_uncaught_exception_in_a_with_block_ends_the_job(launch):
    script = """
        with file:
            if comm.rank == 1:
                raise KeyError("mine")
            comm.Barrier()
    """
    result = launch(PRELUDE + script, timeout=30)
    assert result.status == 1 and "KeyError: 'mine'" in result.stderr


def test_when_rank_0_has_finished_the_others_get_errors(launch):
    script = """
        file.Set_atomicity(True)
        if comm.rank == 0:
            sys.exit()
        try:
            comm.recv(source=0)
        except MPI.Exception:
            pass
        for call in (file.Write_shared, file.Write, file.Write_all, lambda _: file.Close()):
            try:
                call(b"x")
            except MPI.Exception as error:
                print(error.Get_error_class() == MPI.ERR_PROC_FAILED)
    """
    assert launch(PRELUDE + script, 3).check().lines == ["True"] * 8


def test_the_lock_of_a_rank_that_dies_is_released(launch):
    script = """
        import os, signal, sys
        from mpiaio import MPI

        def die(*arguments):
            os.kill(os.getpid(), signal.SIGKILL)

        parent = MPI.Comm.Get_parent()
        link = parent or MPI.COMM_WORLD.Spawn(sys.executable, [__file__], 1)
        comm = link.Merge(bool(parent))
        MPI.Register_datarep("fatal", None, die if parent else None, lambda datatype: 1)
        file = MPI.File.Open(comm, "data", MPI.MODE_RDWR | MPI.MODE_CREATE)
        file.Set_view(datarep="fatal")
        file.Set_atomicity(True)
        if parent:
            file.Write(b"theirs")
        try:
            file.Sync()
        except MPI.Exception as error:
            file.Write(b"mine")
            print(error.Get_error_class() == MPI.ERR_PROC_FAILED, open("data").read())
    """
    assert launch(script, 1).lines == ["True mine"]


def test_rank_0_keeps_the_shared_pointer_when_a_death_fails_its_close(launch, tmp_path):
    script = """
        import os, signal, sys
        from mpiaio import MPI

        parent = MPI.Comm.Get_parent()
        link = parent or MPI.COMM_WORLD.Spawn(sys.executable, [__file__], 1)
        comm = link.Merge(bool(parent))
        file = MPI.File.Open(comm, "data", MPI.MODE_RDWR | MPI.MODE_CREATE)
        if parent:
            parent.recv(source=0)
            os.kill(os.getpid(), signal.SIGKILL)
        MPI.COMM_WORLD.Barrier()
        if comm.rank == 0:
            link.send(None, 0)
            try:
                file.Close()
            except MPI.Exception as error:
                print(error.Get_error_class() == MPI.ERR_PROC_FAILED, flush=True)
        MPI.COMM_WORLD.Barrier()
        if comm.rank == 1:
            file.Write_shared(b"late")
        MPI.COMM_WORLD.Barrier()
    """
    assert launch(script, 2, timeout=30).lines == ["True"]
    assert (tmp_path / "data").read_bytes() == b"late"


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


@pytest.mark.mpiaio(ranks=4)
@pytest.mark.parametrize("step", ["exchange_objects", "exchange"])
def test_a_rank_that_fails_amid_two_phase_io_leaves_nobody_waiting(tmp_path, step):
    info = MPI.Info.Create({"cb_nodes": "1", "cb_buffer_size": "4096"})
    with MPI.File.Open(comm, tmp_path / "data", NEW, info) as file:
        interleave(file)
        file.Write_at_all(0, data := np.ones(1000))
        for access in (file.Write_at_all, file.Read_at_all):
            for culprit in (0, 3):
                if comm.rank == culprit:
                    patch = mock.patch.object(inner, step, side_effect=MemoryError)
                    with patch, pytest.raises(MemoryError):
                        access(0, data)
                else:
                    with pytest.raises(MPI.Exception, match="MemoryError"):
                        access(0, data)
        file.Write_at_all(0, np.full(1000, 2.0))
    assert np.fromfile(tmp_path / "data").tolist() == [2] * 4000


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
        from mpiaio import MPI
        MPI.File.Open(MPI.COMM_SELF, "/dev/full", MPI.MODE_WRONLY).Iwrite(b"x")
        log = open("log", "w")
        log.write("buffered")
    """
    result = launch(script, None)
    assert (tmp_path / "log").read_text() == "buffered"
    assert result.status == 1 and "cannot write '/dev/full': No space left" in result.stderr


@pytest.mark.mpiaio(ranks=2)
def test_a_forked_child_has_its_own_workers_and_none_of_the_files(tmp_path):
    path = tmp_path / f"child{comm.rank}"
    with MPI.File.Open(comm, tmp_path / "data", NEW | MPI.MODE_DELETE_ON_CLOSE) as file:
        file.Write_all(b"parent")
        if (child := os.fork()) == 0:
            try:
                with raises_class(MPI.ERR_FILE, "forked"):
                    file.Write(b"x")
                with MPI.File.Open(MPI.COMM_WORLD, path, NEW) as own:
                    own.Write_shared(b"child")
                MPI.Finalize()
            finally:
                os._exit(0)
        while os.waitpid(child, os.WNOHANG) == (0, 0):
            time.sleep(0.01)
        assert path.read_bytes() == b"child"
        assert (tmp_path / "data").read_bytes() == b"parent"


def test_a_slow_access_is_not_taken_for_a_deadlock(launch):
    script = """
        MPI.Register_datarep("slow", None, lambda *_: time.sleep(2 * comm.rank), lambda _: 1)
        file.Set_view(datarep="slow")
        file.Iwrite(b"x")
        closing = file.Iclose()
        if comm.rank == 0:
            closing.Wait()
            comm.send(None, 1)
        else:
            comm.recv(source=0)
    """
    launch(PRELUDE + script, env={"MPIAIO_DEADLOCK_SECONDS": "0.3"}).check()


@pytest.mark.mpiaio(ranks=2)
def test_sync_and_close_raise_a_failure_that_nobody_saw_once():
    file = MPI.File.Open(comm, "/dev/full", MPI.MODE_WRONLY)
    if comm.rank == 1:
        file.Iwrite(b"x")
    with raises_class(MPI.ERR_NO_SPACE, "nobody waited"):
        file.Sync()
    file.Sync()
    file.Iset_size(1)
    with raises_class(MPI.ERR_IO, "cannot resize"):
        file.Close()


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


def can_be_cleared(buffer):
    gc.collect()
    with contextlib.suppress(BufferError):
        buffer.clear()
    return not buffer


@pytest.mark.mpiaio(ranks=1)
def test_failed_writes_do_not_pile_up_their_buffers():
    buffers = [bytearray(1), bytearray(1)]
    with MPI.File.Open(comm, "/dev/full", MPI.MODE_WRONLY) as file:
        for buffer in buffers:
            with contextlib.suppress(MPI.Exception):
                file.Write(buffer)
        file.Sync()
        wait_until(lambda: can_be_cleared(buffers[0]))  # its worker may still be returning


@pytest.mark.mpiaio(ranks=2)
def test_the_shared_pointer_outlasts_a_close_of_rank_0_alone(tmp_path):
    file = MPI.File.Open(comm, tmp_path / "data", NEW)
    with raises_class(MPI.ERR_NOT_SAME):
        file.Sync() if comm.rank else file.Close()
    comm.Barrier()
    if comm.rank:
        file.Write_shared(b"x")
        with raises_class(MPI.ERR_NOT_SAME):
            file.Close()
    comm.Barrier()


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


def test_a_file_stays_usable_wherever_an_interrupt_strikes_an_access(launch):
    script = """
        import itertools

        def interrupt_at(number):
            calls = itertools.count()

            def trace(frame, event, argument):
                if next(calls) == number:
                    raise KeyboardInterrupt

            return trace

        for write in (file.Iwrite, file.Iwrite_all):
            for number in range(100):
                request = None
                try:
                    sys.settrace(interrupt_at(number))
                    request = write(b"x")
                except KeyboardInterrupt:
                    pass
                sys.settrace(None)
                try:
                    request and request.Wait()
                    file.Sync()
                except (KeyboardInterrupt, MPI.Exception):
                    pass
                file.Write_at(0, b"y")
        file.Close()
    """
    launch(PRELUDE + script, 1, timeout=30).check()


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
