"""Which thread makes a file's system calls, how large they are, and signals between them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from compiling import need
from file.scripts import PRELUDE

WATCH = """
        import ctypes, signal, threading
        watcher = ctypes.CDLL(None)
        longest, calls, last_thread, signal_at_call = (
            ctypes.c_long.in_dll(watcher, name)
            for name in ("longest", "calls", "last_thread", "signal_at_call")
        )

        def sizes_of(access, *arguments):
            calls.value = 0
            access(*arguments)
            return (ctypes.c_long * 1000).in_dll(watcher, "sizes")[: calls.value]

        def interleave(step=comm.size):
            filetype = MPI.DOUBLE.Create_resized(0, 8 * step).Commit()
            file.Set_view(8 * comm.rank, MPI.DOUBLE, filetype)
"""


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    need("cc")
    library = tmp_path_factory.mktemp("watcher") / "watched_calls.so"
    source = Path(__file__).with_name("watched_calls.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True, timeout=60)
    return library


@pytest.fixture
def watched(launch, watcher):
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {watcher}".strip()
    return lambda script, ranks: launch(
        PRELUDE + WATCH + script, ranks, env={"LD_PRELOAD": preloaded}
    ).check()


def test_short_transfers_are_continued(watched):
    script = """
        longest.value = 1001
        whole = np.arange(50_000.0)
        assert len(sizes_of(file.Write_at_all, 0, -whole)) == 400
        for count in (1000, len(whole)):
            file.Read_at(0, got := np.empty(count))
            assert (got == -whole[:count]).all()
        interleave()
        file.Write_at_all(0, whole[comm.rank :: 2])
        for read in (file.Read_at, file.Read_at_all):
            read(0, got := np.empty(25_000))
            assert (got == whole[comm.rank :: 2]).all()
    """
    watched(script, 2)


def test_only_aggregators_touch_the_file_a_window_at_a_time(watched):
    script = """
        import tracemalloc
        mine = np.full(1 << 16, comm.rank, "f8")
        file.Set_info(MPI.Info.Create({"cb_nodes": "2", "cb_buffer_size": str(1 << 16)}))
        interleave()
        for access in (file.Write_at_all, file.Read_at_all):
            tracemalloc.start()
            assert sizes_of(access, 0, mine) == ([1 << 16] * 12 if comm.rank < 2 else [])
            assert tracemalloc.get_traced_memory()[1] < mine.nbytes
            tracemalloc.stop()
        assert len(sizes_of(file.Read_at, 0, mine)) == 1  # it is sieved
        assert (mine == comm.rank).all()
    """
    watched(script, 3)


def test_blocking_calls_need_no_other_thread_and_i_forms_use_one(watched):
    script = """
        for count in (1, 1 << 17):
            file.Set_size(0)
            for access in (file.Write, file.Read, file.Write_all, file.Write_ordered):
                access(np.ones(count))
                assert last_thread.value == threading.get_native_id()
            file.Seek(0, MPI.SEEK_END)
            file.Sync()
        MPI.File.Open(comm, "other", file.amode | MPI.MODE_DELETE_ON_CLOSE).Close()
        names = [thread.name for thread in threading.enumerate()]
        assert not [name for name in names if name.startswith(("mpiaio-file", "mpiaio-loop"))]
        for access in (file.Iwrite, file.Iread, file.Iwrite_all):
            access(np.ones(1)).Wait()
            assert last_thread.value != threading.get_native_id()
    """
    watched(script, 2)


@pytest.mark.parametrize("call", ["write()", "asyncio.run(main())"])
def test_ctrl_c_ends_a_long_blocking_write_which_then_runs_on(watched, tmp_path, call):
    script = f"""
        import asyncio

        def write():
            signal_at_call.value = calls.value + 10
            file.Write_at(0, np.arange(20_000.0))
            sys.exit("the write was not interrupted")

        async def main():
            write()

        interleave(2)
        try:
            {call}
        except KeyboardInterrupt:
            file.Write_at(19_999, np.full(1, -1.0))
    """
    assert watched(script, 1).stderr == ""
    assert np.fromfile(tmp_path / "data")[::2].tolist() == [*range(19_999), -1]


@pytest.mark.parametrize("count", [1, 1 << 17])
def test_a_signal_handler_can_close_the_file_of_the_call_that_it_interrupts(
    watched, tmp_path, count
):
    script = f"""
        def close(*_):
            comm.send(None, 1)
            file.Close()

        if comm.rank == 0:
            signal.signal(signal.SIGALRM, close)
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            file.Write_at_all(0, np.ones({count}), status := MPI.Status())
            assert status.Get_count(MPI.DOUBLE) == {count} and not file
        else:
            comm.recv(source=0)
            file.Iwrite_at_all(8 * {count}, np.ones(1))
            file.Close()
    """
    watched(script, 2)
    assert np.fromfile(tmp_path / "data").tolist() == [1] * (count + 1)
