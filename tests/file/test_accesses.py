"""Every kind of access, the two pointers, and atomic mode."""

import asyncio
import os
import threading
import time

import numpy as np
import pytest
from mpi_checks import on_both_loops, raises_class, unavailable

from mpiaio import MPI

comm = MPI.COMM_WORLD
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE


async def call_in_form(file, name, form, *arguments):
    """Make the access `name` in one of its forms, and give its Status."""
    status = MPI.Status()
    if form == "blocking":
        getattr(file, name)(*arguments, status)
    elif form == "waited":
        getattr(file, f"I{name.lower()}")(*arguments).Wait(status)
    elif form == "awaited":
        status = await getattr(file, f"I{name.lower()}")(*arguments)
    else:
        getattr(file, f"{name}_begin")(*arguments)
        if form == "split":
            getattr(file, f"{name}_end")(arguments[-1], status)
        else:
            status = await getattr(file, f"I{name.lower()}_end")(arguments[-1])
    return status


@pytest.mark.mpiaio(ranks=3)
async def test_every_access_in_every_form(tmp_path):
    path, count = tmp_path / "data", 5
    mine = np.arange(count, dtype="i4") + count * comm.rank
    async with MPI.File.Iopen(comm, path, NEW) as file:
        for kind in ("_at", "_at_all", "", "_all", "_shared", "_ordered"):
            split = ["split", "split awaited"] if kind.endswith(("_all", "_ordered")) else []
            for form in ("blocking", "waited", "awaited", *split):
                file.Set_size(0)
                got = np.full(count, -1, "i4")
                for verb, buffer in (("Write", mine), ("Read", got)):
                    file.Set_view(4, MPI.INT)
                    file.Seek(count * comm.rank)
                    offset = [count * comm.rank] if "_at" in kind else []
                    if kind == "_shared" and comm.rank:
                        comm.recv(source=comm.rank - 1)
                    status = await call_in_form(file, verb + kind, form, *offset, buffer)
                    if kind == "_shared" and comm.rank < comm.size - 1:
                        comm.send(None, comm.rank + 1)
                    comm.Barrier()
                    assert status.Get_count(MPI.INT) == count
                    moved = kind in ("", "_all")
                    assert file.Get_position() == count * (comm.rank + moved)
                    moved = kind in ("_shared", "_ordered")
                    assert file.Get_position_shared() == count * comm.size * moved
                assert got.tolist() == mine.tolist(), (kind, form)
                assert np.fromfile(path, "i4").tolist() == [0, *range(count * comm.size)]


@on_both_loops
async def test_pointers_advance_at_the_call(tmp_path, loop_kind):
    async with MPI.File.Iopen(MPI.COMM_SELF, tmp_path / str(comm.rank), NEW) as file:
        file.Set_view(0, MPI.INT64_T)
        requests = [file.Iwrite(np.full(3, n)) for n in range(300)]
        assert file.Get_position() == 900
        requests += [file.Iseek(-3, MPI.SEEK_END), file.Iwrite(np.full(6, 300))]
        requests.append(file.Iread_at(0, got := np.zeros(903, "i8")))
        assert await file.Iget_position() == 903
        await asyncio.gather(*requests)
        assert got.tolist() == [*np.arange(299).repeat(3), *[300] * 6]

    path = tmp_path / "shared"
    async with MPI.File.Iopen(comm, path, NEW) as file:
        if comm.rank == 1:
            time.sleep(0.1)
        file.Iseek_shared(1)
        file.Iwrite_ordered(b"ab"[comm.rank : comm.rank + 1])
        for letter in b"cdef" if comm.rank == 0 else b"":
            file.Iwrite_shared(bytes([letter]))
        file.Iwrite_ordered(b"gh"[comm.rank : comm.rank + 1])
        assert await file.Iget_position_shared() == 9
    assert path.read_bytes() == b"\0abcdefgh"


@pytest.mark.mpiaio(ranks=2)
def test_seeks_and_bad_arguments(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Set_size(100)
        file.Set_view(4, MPI.INT, MPI.INT.Create_resized(0, 12).Commit())
        assert [file.Get_byte_offset(offset) for offset in range(3)] == [4, 16, 28]
        pointers = (file.Seek, file.Get_position), (file.Seek_shared, file.Get_position_shared)
        for seek, position in pointers:
            seek(0, MPI.SEEK_END)
            assert position() == 8
            seek(-3, MPI.SEEK_CUR)
            for move in ((-1,), (-6, MPI.SEEK_CUR), (-9, MPI.SEEK_END), (0, os.SEEK_END)):
                with raises_class(MPI.ERR_ARG):
                    seek(*move)
            assert position() == 5
        for offset in (-1, 2**62, 2**70):
            with raises_class(MPI.ERR_ARG, str(offset)):
                file.Write_at(offset, b"four")
        with raises_class(MPI.ERR_IO, "3 bytes"):
            file.Write(b"odd")
        with pytest.raises(BufferError):
            file.Read(b"four")
        with raises_class(MPI.ERR_IO, "Read_all_begin"):
            file.Read_all_end(bytearray(4))
        file.Write_all_begin(b"four")
        with raises_class(MPI.ERR_IO, "only one"):
            file.Write_all_begin(b"more")
        file.Write_all_end(b"four")
        assert file.Get_position() == 6


@pytest.mark.mpiaio(ranks=4)
def test_shared_writes_of_many_ranks_and_threads_never_overlap(tmp_path):
    def write(writer):
        for number in range(50):
            file.Write_shared(np.array([writer, number]))

    with MPI.File.Open(comm, tmp_path / "log", NEW) as file:
        threads = [threading.Thread(target=write, args=(2 * comm.rank + n,)) for n in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    records = np.fromfile(tmp_path / "log", int).reshape(-1, 2)
    for writer in range(8):
        assert records[records[:, 0] == writer, 1].tolist() == list(range(50))
    assert sorted(os.listdir(tmp_path)) == ["log"]


@pytest.mark.mpiaio(ranks=3)
def test_atomic_accesses_are_whole_and_need_neither_rank_0s_program_nor_locks(tmp_path):
    if not os.path.exists("/proc/locks"):
        unavailable("it needs a kernel with /proc/locks, which gVisor lacks")
    count = 3000
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Set_size(16 * count)
        file.Set_view(0, MPI.INT64_T, MPI.INT64_T.Create_resized(0, 16).Commit())
        file.Set_atomicity(True)
        got, inode = np.empty(count, "i8"), f":{(tmp_path / 'data').stat().st_ino} "
        for number in range(15 if comm.rank else 0):
            request = file.Iwrite_at(0, np.full(count, 100 * comm.rank + number))
            with open("/proc/locks") as locks:
                assert inode not in locks.read()
            request.Wait()
            file.Read_at(0, got)
            assert len(set(got)) == 1
        if comm.rank:
            (tmp_path / f"done{comm.rank}").touch()
        while not all((tmp_path / f"done{rank}").exists() for rank in (1, 2)):
            time.sleep(0.01)
        file.Write_at_all(0, np.full(count, comm.rank))
        file.Read_at_all(0, got)
        assert len(set(got)) == 1


@pytest.mark.mpiaio(ranks=2)
async def test_cancelling_ends_only_the_awaiting(tmp_path):
    path = tmp_path / "data"
    async with MPI.File.Iopen(comm, path, NEW) as file:
        if comm.rank == 1:
            await comm.irecv(source=0)
        request = file.Iwrite_at_all(comm.rank, b"ab"[comm.rank : comm.rank + 1])
        if comm.rank == 0:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(request, 0.05)
            await file.Iwrite_at(2, b"c")  # an independent access does not queue behind it
            comm.send(None, 1)
        assert (await request).Get_count() == 1
    assert path.read_bytes() == b"abc"


@pytest.mark.mpiaio(ranks=2)
def test_accesses_progress_while_the_program_sleeps_and_close_waits_for_them(tmp_path):
    path, count = tmp_path / "data", 1 << 20
    expected = np.tile([1.0, 2.0], count).tobytes()
    file = MPI.File.Open(comm, path, NEW)
    file.Set_view(8 * comm.rank, MPI.DOUBLE, MPI.DOUBLE.Create_resized(0, 16).Commit())
    file.Iwrite_all(np.full(count, comm.rank + 1.0))
    while path.read_bytes() != expected:
        time.sleep(0.02)
    buffer = bytearray(np.full(count, comm.rank + 1.0))
    requests = [file.Iwrite_all(buffer), file.Iread_at(0, np.empty(count))]
    file.Close()
    assert all(request.done() for request in requests)
    assert path.read_bytes() == 2 * expected
    buffer.clear()  # nothing holds it any more


@pytest.mark.mpiaio(ranks=1, timeout=150)
async def test_over_2_gib_at_once_while_a_ticker_keeps_time(tmp_path):
    size, latest = 2**31 + 4096, 0.0
    data = np.zeros(size, "u1")
    data[:: 1 << 20], data[-1] = 7, 9

    async def tick():
        nonlocal latest
        while True:
            began = time.monotonic()
            await asyncio.sleep(0.005)
            latest = max(latest, time.monotonic() - began - 0.005)

    async with MPI.File.Iopen(comm, tmp_path / "big", NEW | MPI.MODE_DELETE_ON_CLOSE) as file:
        ticker = asyncio.create_task(tick())
        await asyncio.sleep(0)
        assert (await file.Iwrite_at(1, data)).Get_count() == size
        await asyncio.sleep(0.01)
        ticker.cancel()
        assert 0 < latest < 0.1
        data[:: 1 << 20] = data[-1] = 0
        assert (await file.Iread_at(1, data)).Get_count() == size
        assert (data[:: 1 << 20] == 7).all() and data[-1] == 9


def test_a_file_of_a_parent_and_its_spawned_children(launch, tmp_path):
    script = """
        import sys
        import numpy as np
        from mpiaio import MPI

        parent = MPI.Comm.Get_parent()
        link = parent or MPI.COMM_WORLD.Spawn(sys.executable, [__file__], 2)
        comm = link.Merge(bool(parent))
        with MPI.File.Open(comm, "data", MPI.MODE_RDWR | MPI.MODE_CREATE) as file:
            file.Set_view(comm.rank, MPI.BYTE, MPI.BYTE.Create_resized(0, comm.size).Commit())
            file.Write_all(str(comm.rank).encode() * 3)
            file.Set_view(12)
            file.Set_atomicity(True)
            file.Write_ordered(b"abcd"[comm.rank : comm.rank + 1])
            file.Write_shared(b"!")
        comm.Free()
        link.Disconnect()
    """
    launch(script, 2).check()
    assert (tmp_path / "data").read_bytes() == b"012301230123abcd!!!!"


@pytest.mark.mpiaio(ranks=2)
def test_on_several_nodes_atomic_accesses_and_sync_pass_the_caches(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "fsync", lambda *_: calls.append("sync"))
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: calls.append("drop"))
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file._state.file.spans_nodes = True
        file.Write(b"x")
        file.Sync()
        assert calls == ["sync", "drop"]
        file.Set_atomicity(True)
        file.Read_at(0, bytearray(1))
        file.Write(b"x")
        assert calls[2:] == ["drop", "sync"]


@pytest.mark.mpiaio(ranks=2)
async def test_accesses_keep_their_order_with_a_change_of_size(tmp_path):
    async with MPI.File.Iopen(comm, tmp_path / "data", NEW) as file:
        time.sleep(0.05 * comm.rank)
        file.Iwrite_shared(b"old" * (1 - comm.rank))
        file.Iset_size(0)
        file.Iwrite_at(comm.rank, b"a")
        file.Iwrite_shared(b"b" * (1 - comm.rank))
    assert (tmp_path / "data").read_bytes() == b"aa\0b"
