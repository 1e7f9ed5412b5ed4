"""Windows on arrays: their elements, their order and their byte order."""

from unittest import mock

import numpy as np
import pytest
from mpi_checks import raises_class
from rma.windows import each_window, locked, world

import mpiaio
from mpiaio import MPI

ON_ARRAYS = ("create", "dynamic")


@pytest.mark.mpiaio(ranks=2)
def test_an_access_with_other_elements_than_the_windows_array_is_refused():
    for win, case in each_window(ON_ARRAYS, count=4000, dtype="i8"):
        for rank in range(world.size):
            at = case.at(rank)
            for wrong in (np.ones(1), np.ones(3000), np.ones(2, "i4")):
                accesses = [(win.Put, wrong), (win.Get, wrong), (win.Accumulate, wrong)]
                accesses.append((win.Get_accumulate, wrong, wrong.copy()))
                if wrong.size == 1:
                    accesses.append((win.Fetch_and_op, wrong, wrong.copy()))
                    accesses.append((win.Compare_and_swap, wrong, wrong, wrong.copy()))
                for access, *buffers in accesses:
                    win.Lock(rank)
                    with raises_class(MPI.ERR_TYPE, f"window of rank {rank}") as caught:
                        access(*buffers, rank, at)
                        win.Flush(rank)
                    win.Unlock(rank)
                    assert "int64" in str(caught.value) and str(wrong.dtype) in str(caught.value)
            for mislabelled in (np.ones(1, "i8"), bytes(8)):
                win.Lock(rank)
                with raises_class(MPI.ERR_TYPE, "int64 as MPI_INT"):
                    win.Accumulate([mislabelled, MPI.INT], rank, at)
                    win.Flush(rank)
                win.Unlock(rank)
        world.Barrier()
        assert not case.memory.any()
        win.Fence()
        win.Put([np.full(1, 7), MPI.INT], 1 - world.rank, case.at(1 - world.rank))
        win.Put([np.ones(1), MPI.BYTE], 1 - world.rank, case.at(1 - world.rank, 1))
        win.Fence()
        assert (case.memory[0], case.memory.view("f8")[1]) == (7, 1)


@pytest.mark.mpiaio(ranks=2)
def test_the_origins_and_the_targets_labels_and_orders_must_agree():
    with (
        MPI.Win.Allocate(8, comm=world) as win,
        locked(win, 0),
        raises_class(MPI.ERR_TYPE, "int32"),
    ):
        win.Put(np.ones(1), 0, (0, 2, MPI.INT))
    matrix = np.zeros((2, 3), order="F")
    with MPI.Win.Create(matrix, 8, comm=world) as win, locked(win, 1):
        with raises_class(MPI.ERR_TYPE, "order mismatch"):
            win.Put(np.ones((2, 3)), 1)
        win.Get(received := np.ones_like(matrix), 1)
    assert not received.any()


@pytest.mark.mpiaio(ranks=2)
def test_a_dynamic_windows_target_checks_orders_and_byte_orders():
    matrix, halves = np.zeros((2, 3), order="F"), np.zeros(2, "i4")
    with MPI.Win.Create_dynamic(comm=world) as win:
        for array in (matrix, halves[:1], halves[1:].view(">i4")):
            win.Attach(array)
        addresses = world.bcast([MPI.Get_address(matrix), MPI.Get_address(halves)])
        for data, address, words in (
            (np.ones((2, 3)), addresses[0], "order mismatch"),
            (np.ones(2, "i4"), addresses[1], "both byte orders"),
        ):
            win.Lock(0)
            win.Put(data, 0, address)
            with raises_class(MPI.ERR_TYPE, words):
                win.Unlock(0)
        world.Barrier()
        assert not matrix.any() and not halves.any()
        world.Barrier()
        with mock.patch.object(mpiaio.rc, "check_types", False), locked(win, 0):
            win.Put(np.ones((2, 3)), 0, addresses[0])
        world.Barrier()
        assert world.rank or matrix.all()


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("origin_type", [">i4", "=i4"])
def test_a_big_endian_window_keeps_its_values(origin_type):
    def array(values):
        return np.array(values, origin_type)

    for win, case in each_window(ON_ARRAYS, count=5000, dtype=">i4"):
        for rank in (world.rank, 1 - world.rank):
            for length in (2, 5000):
                values, at = array(range(1, length + 1)), case.at(rank)
                old, now, found = array([0] * length), array([0] * length), array([0])
                win.Fence()
                win.Put(values, rank, at)
                win.Fence()
                assert np.array_equal(case.memory[:length], values)
                win.Fence()
                win.Accumulate(values, rank, at)
                win.Get_accumulate([values, MPI.INT], [old, MPI.INT], rank, at)
                win.Compare_and_swap(array([300]), array([3]), found, rank, at)
                win.Fence()
                win.Get(now, rank, at)
                win.Fence()
                assert np.array_equal(old, 2 * values) and found[0] == 3
                assert now.tolist() == case.memory[:length].tolist() == [300, *(3 * values[1:])]


@pytest.mark.mpiaio(ranks=1)
def test_buffers_that_overlap_each_other_or_the_window():
    length = 100_000
    for win, case in each_window(count=length + 1):
        memory, old = case.memory, np.arange(length + 1)
        for access, expected in [(win.Put, old[:-1]), (win.Accumulate, old[:-1] + old[1:])]:
            memory[:] = old
            with locked(win, 0):
                access(memory[:-1], 0, case.at(0, 1))
            assert np.array_equal(memory[1:], expected)
        memory[:] = old
        with locked(win, 0):
            win.Get(memory[:0:-1], 0, case.at(0))
        assert np.array_equal(memory[:0:-1], old[:-1])
        memory[:], both = old, old.copy()
        with locked(win, 0):
            win.Get_accumulate(both[:-1], both[1:], 0, case.at(0))
        assert np.array_equal(memory[:-1], 2 * old[:-1]) and np.array_equal(both[1:], old[:-1])


@pytest.mark.mpiaio(ranks=1)
def test_a_targets_count_in_another_width_must_cover_the_result():
    for win, case in each_window(count=4, dtype="i8"):
        case.memory[:] = 1, 2, 3, 4
        result = [np.zeros(4, "i8"), MPI.INT]
        with locked(win, 0):
            with raises_class(MPI.ERR_TYPE, "covers 16 of the 32 bytes"):
                win.Get(result, 0, (case.at(0), 4, MPI.INT))
            with raises_class(MPI.ERR_TYPE, "covers 16 of the 32 bytes"):
                win.Get_accumulate(None, result, 0, (case.at(0), 4, MPI.INT), MPI.NO_OP)
            win.Get(result, 0, (case.at(0), 8, MPI.INT))
        assert result[0].tolist() == [1, 2, 3, 4]
