"""Files in memory, so that the library's own work shows: pointers, views and collective calls."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from families import MPI, Steps, case, rank, size, world

SCRATCH = MPI.MODE_RDWR | MPI.MODE_CREATE | MPI.MODE_DELETE_ON_CLOSE
RECORD = 256  # doubles


@contextlib.contextmanager
def scratch() -> Iterator[tuple[Any, str]]:
    path = world.bcast(f"/dev/shm/mpiaio-calls-{os.getpid()}")
    file = MPI.File.Open(world, path, SCRATCH)
    yield file, path
    file.Close()


def stored(file: Any, path: str) -> Any:
    file.Sync()
    world.Barrier()
    values = np.fromfile(path)
    world.Barrier()
    return values


def mine(count: int = RECORD) -> Any:
    return np.full(count, rank + 1.0)


def holds_records(file: Any, path: str, count: int = RECORD) -> bool:
    return bool(np.array_equal(stored(file, path), np.arange(1.0, size + 1).repeat(count)))


@case()
def reopen() -> Steps:
    with scratch() as (file, path):
        file.Set_size(80)
        yield lambda: MPI.File.Open(world, path).Close()
        assert len(stored(file, path)) == 10


@case("Write", "Write_all")
def seek_and(name: str) -> Steps:
    with scratch() as (file, path):
        data, write = mine(), getattr(file, name)
        yield lambda: (file.Seek(rank * data.nbytes), write(data))
        assert holds_records(file, path)


@case("Read_at", "Read_at_all")
def with_status(name: str) -> Steps:
    with scratch() as (file, _):
        into, status, read = np.zeros(RECORD), MPI.Status(), getattr(file, name)
        file.Write_at_all(rank * into.nbytes, mine())
        yield lambda: read(rank * into.nbytes, into, status)
        assert status.Get_count(MPI.DOUBLE) == RECORD and (into == rank + 1).all()


@case("Get_position", "Get_size")
def inquiry(name: str) -> Steps:
    with scratch() as (file, _):
        file.Write_all(bytes(24))
        yield getattr(file, name)
        assert getattr(file, name)() == 24


@case()
def megabyte() -> Steps:
    with scratch() as (file, path):
        data = mine(1 << 17)
        yield lambda: file.Write_at_all(rank * data.nbytes, data)
        assert holds_records(file, path, len(data))


@case()
def from_every_other_double() -> Steps:
    with scratch() as (file, path):
        data, spaced = mine(2 * RECORD), MPI.DOUBLE.Create_vector(RECORD, 1, 2).Commit()
        yield lambda: file.Write_at(rank * 8 * RECORD, [data, 1, spaced])
        assert holds_records(file, path)
        spaced.Free()


def columns(rows: int, width: int) -> Any:
    shapes = (rows, width * size), (rows, width), (0, width * rank)
    return MPI.DOUBLE.Create_subarray(*shapes).Commit()


@case()
def set_view() -> Steps:
    with scratch() as (file, _):
        filetype = columns(16, 4)
        yield lambda: file.Set_view(64, MPI.DOUBLE, filetype)
        assert file.Get_byte_offset(0) == 64 + 32 * rank
        filetype.Free()


def through_columns(name: str, rows: int, width: int) -> Steps:
    with scratch() as (file, path):
        filetype, call = columns(rows, width), getattr(file, name)
        file.Set_view(0, MPI.DOUBLE, filetype)
        data = mine(rows * width)
        if name.startswith("Read"):
            file.Write_at_all(0, data)
            data[:] = 0
        yield lambda: call(0, data)
        row = np.arange(1.0, size + 1).repeat(width)
        assert (data == rank + 1).all() and (stored(file, path).reshape(rows, -1) == row).all()
        filetype.Free()


@case("Read_at", "Write_at", "Read_at_all", "Write_at_all")
def tile(name: str) -> Steps:
    return through_columns(name, 16, 16)


@case("Read_at_all", "Write_at_all")
def narrow_columns(name: str) -> Steps:
    return through_columns(name, 2048, 2)


@case("Write_shared", "Write_ordered")
def log(name: str) -> Steps:
    with scratch() as (file, path):
        data, write = mine(8), getattr(file, name)
        yield lambda: write(data)
        assert set(stored(file, path)) == set(range(1, size + 1))


@case()
def iwrite_and_wait() -> Steps:
    with scratch() as (file, path):
        data = mine()
        yield lambda: file.Iwrite_at(rank * data.nbytes, data).Wait()
        assert holds_records(file, path)


@case()
def split_collective() -> Steps:
    with scratch() as (file, path):
        data = mine()
        yield lambda: (
            file.Write_at_all_begin(rank * data.nbytes, data),
            file.Write_at_all_end(data),
        )
        assert holds_records(file, path)


@case()
def atomic_write() -> Steps:
    with scratch() as (file, path):
        data = mine()
        file.Set_atomicity(True)
        yield lambda: file.Write_at(rank * data.nbytes, data)
        assert holds_records(file, path)


@case("Sync", "Set_size")
def control(name: str) -> Steps:
    with scratch() as (file, path):
        file.Write_at_all(rank * 8 * RECORD, mine())
        yield file.Sync if name == "Sync" else lambda: file.Set_size(size * 8 * RECORD)
        assert holds_records(file, path)
