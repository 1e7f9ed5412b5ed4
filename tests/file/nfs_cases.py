"""A job of two ranks on two NFS clients. It runs inside test_nfs.py's virtual machine."""

import os
import sys
from pathlib import Path

import numpy as np

from mpiaio import MPI

comm = MPI.COMM_WORLD
rank, peer = comm.rank, 1 - comm.rank
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE
MINE, THEIRS = b"AB"[rank : rank + 1], b"AB"[peer : peer + 1]


def stored(path):
    """The server's own copy, once both ranks are done with the file."""
    comm.Barrier()
    return Path("/mnt/export", *path.parts[3:]).read_bytes()


def read(file, offset, nbytes):
    buffer, status = bytearray(b"-" * nbytes), MPI.Status()
    file.Read_at(offset, buffer, status)
    count = status.Get_count()
    assert buffer[count:] == b"-" * (nbytes - count), buffer[count:]
    return buffer[:count]


def in_turn(step):
    for turn in range(2):
        if rank == turn:
            step()
        comm.Barrier()


def publish(file):
    file.Sync()
    comm.Barrier()
    file.Sync()


def case_neighbours_in_one_page(path):
    for number, size in enumerate([1, 1000, 1_000_001]):
        name, mine = path.with_suffix(f".{number}"), MINE * size
        with MPI.File.Open(comm, name, NEW) as file:
            file.Write_ordered(mine)
            file.Write_at(size * (2 + rank), mine)
            file.Write_at_all(size * (4 + rank), mine)
            file.Seek_shared(6 * size)
            in_turn(lambda file=file, mine=mine: file.Write_shared(mine))
        assert stored(name) == (b"A" * size + b"B" * size) * 4


def case_a_page_that_was_read_before(path):
    with MPI.File.Open(comm, path, NEW) as file:
        file.Set_size(100)
        assert read(file, 0, 100) == bytes(100)
        comm.Barrier()
        file.Write_at(50 * rank, MINE * 50)
    assert stored(path) == b"A" * 50 + b"B" * 50


def case_separate_openings(path):
    with MPI.File.Open(MPI.COMM_SELF, path, MPI.MODE_WRONLY | MPI.MODE_CREATE) as file:
        comm.Barrier()
        file.Write_at(10 * rank, MINE * 10)
        comm.Barrier()
    assert stored(path) == b"A" * 10 + b"B" * 10


def case_interleaved_views(path):
    with MPI.File.Open(comm, path, NEW, MPI.Info.Create({"cb_buffer_size": "1001"})) as file:
        file.Set_view(rank, MPI.BYTE, MPI.BYTE.Create_resized(0, 2).Commit())
        file.Write(MINE * 50)
        file.Write_all(MINE * 3000)
        file.Set_view(peer, MPI.BYTE, MPI.BYTE.Create_resized(0, 2).Commit())
        publish(file)
        assert read(file, 0, 4000) == THEIRS * 3050
        file.Read_at_all(0, got := bytearray(3050))
        assert got == THEIRS * 3050
    assert stored(path) == b"AB" * 3050


def case_sync_barrier_sync(path):
    with MPI.File.Open(comm, path, NEW) as file:
        for number in range(1, 5):
            if rank == number % 2:
                file.Write_at(0, bytes([number]) * 1001 * number)
            publish(file)
            assert read(file, 0, 9000) == bytes([number]) * 1001 * number
            file.Seek(0, MPI.SEEK_END)
            file.Seek_shared(0, MPI.SEEK_END)
            assert file.size == file.Get_position() == file.Get_position_shared() == 1001 * number
            publish(file)


def case_atomic_mode(path):
    with MPI.File.Open(comm, path, NEW) as file:
        file.Set_atomicity(True)
        for number in range(1, 5):
            if rank == number % 2:
                file.Write_at(number - 1, bytes([number]))
            comm.Barrier()
            assert file.size == number
            assert read(file, 0, 9) == bytes(range(1, number + 1))
            comm.Barrier()
        for _ in range(5):
            file.Write_at(0, MINE * 20_000)
            assert len(set(read(file, 0, 20_000))) == 1


def case_sizes(path):
    with MPI.File.Open(comm, path, NEW) as file:
        for size in (0, 0, 4096, 4096, 7):
            if rank == 1:  # rank 0, which resizes, has not seen the file grow
                file.Write_at(5000, b"x")
            file.Set_size(size)
            assert len(stored(path)) == size
            assert file.size == size
            comm.Barrier()


def case_preallocate(path):
    with MPI.File.Open(comm, path, MPI.MODE_WRONLY | MPI.MODE_CREATE) as file:
        file.Write_ordered(MINE * 6000)
        file.Preallocate(1 << 20)
        assert file.size == 1 << 20
    assert stored(path) == (b"A" * 6000 + b"B" * 6000).ljust(1 << 20, b"\0")


def case_append(path):
    def append():
        amode = NEW | MPI.MODE_APPEND | MPI.MODE_UNIQUE_OPEN * rank
        with MPI.File.Open(MPI.COMM_SELF, path, amode) as file:
            file.Write(MINE)

    in_turn(append)
    in_turn(append)
    with MPI.File.Open(comm, path, NEW | MPI.MODE_APPEND) as file:
        file.Write_ordered(MINE)
    assert stored(path) == b"ABABAB"


def case_a_read_of_many_megabytes(path):
    data = np.arange(1_200_001).tobytes()
    with MPI.File.Open(comm, path, NEW | MPI.MODE_DELETE_ON_CLOSE) as file:
        file.Write_at_all(1, b"" if rank else data)
        publish(file)
        assert read(file, 1, len(data) + 9) == data


def case_names_that_the_other_node_has_changed(path):
    name = path / "checkpoint"
    for generation in range(3):
        assert name.exists() == bool(generation)  # the client remembers either answer
        comm.Barrier()
        if rank == 0 and generation:
            name.rename(path / f"old{generation}")
        elif rank == 0:
            path.mkdir()
        with MPI.File.Open(comm, name, NEW) as file:
            file.Write_ordered(MINE * (generation + 1))
        assert stored(name) == b"A" * (generation + 1) + b"B" * (generation + 1)
    assert stored(path / "old1") == b"AB"
    assert not (path / "new").exists()
    comm.Barrier()
    in_turn(lambda: MPI.File.Delete(path / "new") if rank else (path / "new").touch())


if __name__ == "__main__":
    version = sys.argv[1]
    os.makedirs(f"/mnt/export/{version}", exist_ok=True)
    for title, case in list(globals().items()):
        if title.startswith("case_"):
            case(Path("/mnt/shared", version, title))
    comm.Barrier()
    if rank == 0:
        print(f"version {version} passed")
