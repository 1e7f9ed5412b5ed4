"""Full disks, short transfers, and ranks that fail or leave."""

import asyncio
import contextlib
import gc
import os
import resource
import time
from unittest import mock

import numpy as np
import pytest
from file.scripts import PRELUDE
from launching import wait_until
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.collectives import inner

comm = MPI.COMM_WORLD
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE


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


def test_a_file_stays_usable_wherever_an_interrupt_strikes_an_access(launch):
    script = """
        import itertools

        def interrupt_at(number):
            calls = itertools.count()

            def trace(frame, event, argument):
                if next(calls) == number:
                    raise KeyboardInterrupt

            return trace

        for write in (file.Iwrite, file.Iwrite_all, file.Write_shared, file.Write_ordered):
            for number in range(100):
                request = None
                try:
                    # Python 3.11 can free a trace function that it is about to call, unless it
                    # has another reference.
                    sys.settrace(trace := interrupt_at(number))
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


def test_a_part_that_fails_alone_fails_a_small_two_phase_write_on_all_ranks(launch):
    script = """
        import resource
        file.Set_view(8 * comm.rank, MPI.DOUBLE, MPI.DOUBLE.Create_resized(0, 16).Commit())
        if comm.rank == 1:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
            request = file.Iwrite_at_all(0, np.ones(1000))
            file.Write_at(0, np.ones(1))
        comm.Barrier()
        try:
            request.Wait() if comm.rank else file.Write_at_all(0, np.ones(1000))
        except MPI.Exception as error:
            print(error.Get_error_class() == MPI.ERR_NO_SPACE)
        file.Close()
    """
    assert launch(PRELUDE + script, 2, timeout=30).lines == ["True", "True"]


@pytest.mark.mpiaio(ranks=2)
def test_a_collective_write_after_a_peers_close_writes_nothing(tmp_path):
    file = MPI.File.Open(comm, tmp_path / "data", NEW)
    with raises_class(MPI.ERR_NOT_SAME):
        file.Sync() if comm.rank else file.Close()
    if comm.rank:
        with raises_class(MPI.ERR_NOT_SAME):
            file.Write_all(b"x")
        assert file.Get_size() == 0
        with raises_class(MPI.ERR_NOT_SAME):
            file.Close()
    comm.Barrier()
