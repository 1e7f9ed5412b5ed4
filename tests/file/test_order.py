"""A rank's accesses take effect in the order of its calls, and wait for peers only if they must."""

import contextlib
import itertools
import random
import time

import numpy as np
import pytest

from mpiaio import MPI
from mpiaio._binding import Fifo

comm = MPI.COMM_WORLD
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE
OTHERS = ["set_size", "seek_shared", "sync", "get_size"]
both_modes = pytest.mark.parametrize("atomic", [False, True])


@contextlib.contextmanager
def one_rank_after_another():
    """A call in the block that waited for a later rank to join a collective would never return."""
    if comm.rank:
        comm.recv(source=comm.rank - 1)
    yield
    if comm.rank < comm.size - 1:
        comm.send(None, comm.rank + 1)


def read(file, offset, nbytes):
    buffer, status = bytearray(nbytes), MPI.Status()
    file.Read_at(offset, buffer, status)
    return buffer[: status.Get_count()]


def test_a_fifo_gives_each_entry_its_turn_whatever_the_order_of_leaving():
    for order in itertools.permutations(range(4)):
        fifo = Fifo()
        for entry in range(4):
            fifo.join(entry)
        turns = [fifo.turn(entry) for entry in range(4)]
        departures = [fifo.departure(entry) for entry in range(4)]
        for count, leaver in enumerate(order, 1):
            fifo.leave(leaver)
            left = sorted(order[count:])
            assert fifo.entries() == left
            assert [entry for entry in left if turns[entry].done] == left[:1]
            assert [entry for entry in range(4) if not departures[entry].done] == left


@pytest.mark.mpiaio(ranks=3)
@both_modes
@pytest.mark.parametrize("interleaved", [False, True])
def test_conflicts_with_a_pending_collective_need_no_peer(tmp_path, atomic, interleaved):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Set_atomicity(atomic)
        if interleaved:
            file.Set_view(comm.rank, MPI.BYTE, MPI.BYTE.Create_resized(0, comm.size).Commit())
        else:
            file.Set_view(100 * comm.rank)
        with one_rank_after_another():
            first = file.Iwrite_at_all(0, b"aaaa")
            file.Write_at(1, b"b")
            file.Write_all_begin(b"c")
            assert read(file, 0, 4) == b"cbaa"
            second = file.Iwrite_at_all(4, b"e")
            file.Seek(0, MPI.SEEK_END)
            assert file.Get_position() == 5
        file.Write_all_end(b"c")
        second.Wait(status := MPI.Status())
        file.Sync()
        with one_rank_after_another():
            third = file.Iread_at_all(0, got := bytearray(4))
            file.Write_at(2, b"dd")
        statuses = [MPI.Status(), MPI.Status()]
        MPI.Request.Waitall([first, third], statuses)
        assert [each.Get_count() for each in (status, *statuses)] == [1, 4, 4]
        assert (got, read(file, 0, 5)) == (b"cbaa", b"cbdde")


@pytest.mark.mpiaio(ranks=3)
def test_a_rank_that_did_its_part_alone_still_aggregates_for_the_others(tmp_path):
    info = MPI.Info.Create({"cb_buffer_size": "1000"})
    with MPI.File.Open(comm, tmp_path / "data", NEW, info) as file:
        file.Set_view(comm.rank, MPI.BYTE, MPI.BYTE.Create_resized(0, 3).Commit())
        mine, got = b"abc"[comm.rank : comm.rank + 1] * 5000, bytearray(5000)
        for access, buffer, later in (
            (file.Iwrite_at_all, mine, b"1"),
            (file.Iread_at_all, got, b"2"),
        ):
            with one_rank_after_another():
                request = access(0, buffer)
                if comm.rank == 0:
                    file.Write_at(0, later)
            request.Wait()
        assert got == (mine if comm.rank else b"1" + mine[1:])
    assert (tmp_path / "data").read_bytes() == b"2bc" + b"abc" * 4999


@pytest.mark.mpiaio(ranks=2)
def test_the_end_of_the_file_moves_in_the_order_of_the_calls(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        with one_rank_after_another():
            reading = file.Iread_at_all(0, bytearray(10))
            file.Write_at(20, b"x")
        reading.Wait(status := MPI.Status())
        assert status.Get_count() == 10 * comm.rank
        with one_rank_after_another():
            file.Iwrite_at_all(50, b"y")
            assert read(file, 30, 5) == bytes(5)
            assert file.size == 51


@pytest.mark.mpiaio(ranks=2)
def test_pending_collectives_delay_no_access_to_other_bytes(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Set_size(100)
        file.Set_view(comm.rank, MPI.BYTE, MPI.BYTE.Create_resized(0, 2).Commit())
        with one_rank_after_another():
            file.Iread_at_all(10, bytearray(10))
            file.Isync()
            file.Iwrite_at_all(20, b"a" * 10)
            file.Write_at(30, b"b")
            file.Write_shared(b"c")
            assert read(file, 10, 10) + read(file, 30, 1) == bytes(10) + b"b"


@pytest.mark.mpiaio(ranks=2)
@both_modes
def test_writes_after_a_pending_ordered_write_win_without_waiting(tmp_path, atomic):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Set_atomicity(atomic)
        file.Set_view(0, MPI.BYTE, MPI.BYTE.Create_vector(1, 4, 4).Create_resized(0, 5).Commit())
        file.Write_ordered(b"h")
        base = 2 + 8 * comm.rank
        with one_rank_after_another():
            file.Iwrite_ordered(b"aaaaaaaa")
            file.Write_at(base, b"b")
            file.Write_at(base + 2, b"ccc")
            file.Write_at(base + 4, b"dd")
            file.Write_at(18 + comm.rank, b"e")
            assert read(file, 0, 2) == b"hh"  # below the shared pointer
        assert read(file, base, 8) == b"baccddaa"
        file.Sync()
        assert read(file, 0, 30) == b"hh" + b"baccddaa" * 2 + b"ee"


@pytest.mark.mpiaio(ranks=2)
def test_an_access_that_must_wait_holds_up_no_other(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Seek_shared(10)
        with one_rank_after_another():
            file.Iwrite_ordered(b"ab")
            reading = file.Iread_at(10 + 2 * comm.rank, got := bytearray(2))
            file.Iwrite_at(10 + 2 * comm.rank, b"c")
            file.Isync()
            file.Write_at(comm.rank, b"h")
            assert read(file, comm.rank, 1) == b"h"
        reading.Wait()
        assert got == b"ab"
    assert (tmp_path / "data").read_bytes() == b"hh" + bytes(8) + b"cbcb"


@pytest.mark.mpiaio(ranks=2)
def test_a_read_between_two_writes_sees_all_of_the_first(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file, one_rank_after_another():
        file.Iseek_shared(0)
        if comm.rank == 0:
            file.Iwrite_shared(b"..")  # keeps the queue busy while the others join it
            file.Iwrite_shared(b"old")
            file.Iread_at(2, got := bytearray(3))
            file.Iwrite_at(2, b"new")
    if comm.rank == 0:
        assert (got, (tmp_path / "data").read_bytes()) == (b"old", b"..new")


@pytest.mark.mpiaio(ranks=2)
def test_a_shared_seek_from_the_end_sees_no_later_write(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        with one_rank_after_another():
            file.Iwrite_at(0, b"abc")
            file.Iseek_shared(0, MPI.SEEK_END)
            file.Iwrite_at(10, b"x")
            file.Read_at(0, bytearray(1))  # queued behind that write, unless it is held back
        assert file.Get_position_shared() == 3


@pytest.mark.mpiaio(ranks=2)
def test_a_collective_read_sees_the_peers_part_of_an_earlier_collective_write(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file, one_rank_after_another():
        file.Iwrite_at_all(0, b"old" * comm.rank)
        file.Iread_at_all(0, got := bytearray(3 - 3 * comm.rank))
        file.Iwrite_at(0, b"new" * (1 - comm.rank))
    assert got == b"old" * (1 - comm.rank)
    assert (tmp_path / "data").read_bytes() == b"new"


@pytest.mark.mpiaio(ranks=2)
def test_a_brief_collective_access_follows_a_late_ranks_independent_write(tmp_path):
    """The early rank does its access before the other has come, and so has to repeat it."""
    path = tmp_path / "data"
    with MPI.File.Open(comm, path, NEW) as file:
        while comm.rank == 0 and path.read_bytes() != b"\0b":
            time.sleep(0.01)
        if comm.rank == 0:
            file.Write_at(0, b"...")
        file.Write_at_all(comm.rank, b"ab"[comm.rank : comm.rank + 1])
        assert read(file, 0, 9) == b"ab."
        if comm.rank == 0:
            time.sleep(0.05)
            file.Write_at(3, b"late")
        file.Read_at_all(0, got := bytearray(9), status := MPI.Status())
        assert got[: status.Get_count()] == b"ab.late"


@pytest.mark.mpiaio(ranks=3)
def test_brief_and_long_blocking_accesses_and_i_forms_match_each_other(tmp_path):
    draw, status = random.Random(comm.rank), MPI.Status()
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        for number in range(60):
            count, step = draw.choice([0, 1, 50, 50, 50, 40_000]), draw.choice([1, 2])
            if number % 10 == 0:
                disp, extent = (8 * comm.rank, 24) if number % 20 else (comm.rank << 20, 8)
                file.Set_view(disp, MPI.DOUBLE, MPI.DOUBLE.Create_resized(0, extent).Commit())
            data, got = np.arange(2.0 * count) + number, np.zeros(2 * count)
            for name, array in ("Write_at_all", data), ("Read_at_all", got):
                if draw.random() < 0.8:
                    getattr(file, name)(number, array[::step][:count], status)
                else:
                    getattr(file, f"I{name.lower()}")(number, array[::step][:count]).Wait(status)
                assert status.Get_count(MPI.DOUBLE) == count
            assert np.array_equal(got[::step][:count], data[::step][:count]), number


@pytest.mark.mpiaio(ranks=2)
def test_a_view_rewinds_the_shared_pointer_whichever_rank_has_moved_it(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        for mover in (1, None, 0):
            if comm.rank == mover:
                file.Write_shared(b"x")
            file.Set_view()
            assert file.Get_position_shared() == 0
            comm.Barrier()


@pytest.mark.mpiaio(ranks=2)
def test_a_long_chain_of_pending_collective_writes(tmp_path):
    with MPI.File.Open(comm, tmp_path / "data", NEW) as file:
        file.Set_view(10_000 * comm.rank, MPI.INT)
        with one_rank_after_another():
            for number in range(500):
                file.Iwrite_at_all(number, np.full(2, number, "i4"))
            file.Read_at(500, last := np.zeros(1, "i4"))
            file.Read_at(0, got := np.zeros(500, "i4"))
    assert (last[0], got.tolist()) == (499, list(range(500)))


@pytest.mark.mpiaio(ranks=3)
@both_modes
@pytest.mark.parametrize("owner", [0, 2])
def test_random_calls_that_nobody_awaits_match_blocking_ones(tmp_path, atomic, owner):
    """One rank has all the bytes, so that the order of its calls decides every result."""
    for seed in range(25):
        draw, model, pointer, checks = random.Random(seed), bytearray(), 0, []
        with MPI.File.Open(comm, tmp_path / str(seed), NEW) as file:
            file.Set_atomicity(atomic)
            # In half the trials, the others join the collectives only after the last call.
            with contextlib.nullcontext() if seed % 2 else one_rank_after_another():
                for number in range(1, 40):
                    kind = draw.choice(["_at", "_at_all", "_shared", "_ordered"] * 3 + OTHERS)
                    offset, nbytes = draw.randrange(40), draw.randrange(1, 12)
                    if kind == "set_size":
                        file.Iset_size(offset)
                        model = model[:offset].ljust(offset, b"\0")
                    elif kind == "seek_shared":
                        file.Iseek_shared(pointer := offset)
                    elif kind == "sync":
                        file.Isync()
                    elif kind == "get_size":
                        checks.append((file.Iget_size(), None, len(model)))
                    else:
                        where, size = [offset] * ("_at" in kind), nbytes * (comm.rank == owner)
                        if not where:
                            offset, pointer = pointer, pointer + nbytes
                        if draw.random() < 0.6:
                            getattr(file, f"Iwrite{kind}")(*where, bytes([number]) * size)
                            model = model.ljust(offset, b"\0")
                            model[offset : offset + nbytes] = bytes([number]) * nbytes
                        else:
                            request = getattr(file, f"Iread{kind}")(*where, got := bytearray(size))
                            checks.append((request, got, model[offset : offset + nbytes]))
        for request, got, expected in checks if comm.rank == owner else ():
            result = request.result()
            assert (result if got is None else got[: result.Get_count()]) == expected, seed
        assert (tmp_path / str(seed)).read_bytes() == model, seed


@pytest.mark.mpiaio(ranks=3)
@both_modes
def test_random_calls_of_all_ranks_on_interleaved_views(tmp_path, atomic):
    """No two ranks share a byte, but each one's bytes pass through the others as aggregators."""
    info = MPI.Info.Create({"cb_buffer_size": "16"})
    for seed in range(15):
        common, own = random.Random(seed), random.Random(f"{seed} {comm.rank}")
        model, pointer, stride, checks = bytearray(300), 0, 1, []
        with MPI.File.Open(comm, tmp_path / str(seed), NEW, info) as file:
            file.Set_atomicity(atomic)
            file.Set_size(comm.size * len(model))
            with contextlib.nullcontext() if seed % 2 else one_rank_after_another():
                for number in range(24):
                    if number % 8 == 0:
                        pointer, stride = 0, common.randint(1, 2)
                        filetype = MPI.BYTE.Create_resized(0, comm.size * stride).Commit()
                        file.Iset_view(comm.rank, MPI.BYTE, filetype)
                    kind = common.choice(["", "_all", "_at", "_at_all"])
                    writing = (common if "_all" in kind else own).random() < 0.6
                    offset, nbytes = own.randrange(20), own.randrange(12)
                    where = [offset] * ("_at" in kind)
                    if not where:
                        offset, pointer = pointer, pointer + nbytes
                    part = slice(offset * stride, (offset + nbytes) * stride, stride)
                    if writing:
                        model[part] = data = bytes([number + 1]) * nbytes
                        getattr(file, f"Iwrite{kind}")(*where, data)
                    else:
                        getattr(file, f"Iread{kind}")(*where, got := bytearray(b"?" * nbytes))
                        checks.append((got, model[part]))
        assert all(got == expected for got, expected in checks), seed
        assert (tmp_path / str(seed)).read_bytes()[comm.rank :: comm.size] == model, seed
