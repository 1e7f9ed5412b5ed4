"""What accesses move and compute, and which are refused."""

import asyncio
import random
import time

import numpy as np
import pytest
from mpi_checks import raises_class
from rma.windows import STATIC, each_window, locked, one, world

from mpiaio import MPI

LARGE = 100_000


def neighbours():
    return (world.rank - 1) % world.size, (world.rank + 1) % world.size


@pytest.mark.mpiaio(ranks=3)
def test_put_and_get_at_every_size():
    left, right = neighbours()
    for win, case in each_window(count=LARGE + 2):
        for count in (0, 1, 1024, 1025, 8193, LARGE):
            data, back = np.arange(count) + world.rank + count, np.zeros(count, "i8")
            win.Fence()
            win.Put(data, right, case.at(right, 1))
            win.Fence()
            assert case.memory.tolist()[: count + 2] == [0, *(data - world.rank + left), 0]
            win.Get(back, right, case.at(right, 1))
            win.Fence()
            assert np.array_equal(back, data)


@pytest.mark.mpiaio(ranks=3)
def test_random_accesses_with_derived_types_match_numpy():
    _, right = neighbours()
    functions = {"SUM": np.add, "MAX": np.maximum, "REPLACE": lambda x, y: y}
    for dtype, length in (("i2", 30_000), ("f8", 20_000), ("c16", 8000)):
        element = MPI.Datatype.fromcode(np.dtype(dtype).char)
        for win, case in each_window(count=length, dtype=dtype):
            rng, model = random.Random(world.rank), np.zeros(length, dtype)
            win.Lock(right)
            for _ in range(25):
                blocks, width = rng.choice((1, 3, length // 8)), rng.randint(1, 3)
                stride, first = width + rng.randint(0, 2), rng.randint(0, 9)
                where = (first + stride * np.arange(blocks)[:, None] + np.arange(width)).ravel()
                vector = element.Create_vector(blocks, width, stride).Commit()
                target = case.at(right, first), 1, vector
                # The origin's elements are every second one, by a datatype or by an array's stride.
                spread = element.Create_vector(len(where), 1, 2).Commit()
                data = ((np.arange(2 * len(where)) + rng.randrange(50)) % 50).astype(dtype)
                origin = rng.choice(([data, 1, spread], data[::2]))
                old, before = np.zeros_like(data), model[where]
                result = rng.choice(([old, 1, spread], old[::2]))
                name = rng.choice([n for n in functions if n != "MAX" or dtype != "c16"])
                call = rng.choice(("put", "get", "accumulate", "get_accumulate"))
                if call == "put":
                    win.Put(origin, right, target)
                    model[where] = data[::2]
                elif call == "get":
                    win.Get(result, right, target)
                else:
                    fetched = (result,) if call == "get_accumulate" else ()
                    method = getattr(win, call.capitalize())
                    method(origin, *fetched, right, target, getattr(MPI, name))
                    model[where] = functions[name](before, data[::2])
                vector.Free()
                spread.Free()
                win.Flush(right)
                if call.startswith("get"):
                    assert np.array_equal(old[::2], before)
                    assert not old[1::2].any()
            actual = np.empty_like(model)
            win.Get(actual, right, case.at(right))
            win.Unlock(right)
            assert np.array_equal(actual, model)


@pytest.mark.mpiaio(ranks=2)
def test_a_target_type_whose_parts_are_shared_and_nested():
    _, right = neighbours()
    pair = MPI.INT64_T.Create_indexed([1, 1], [2, 0])
    column = MPI.INT64_T.Create_vector(3, 1, 2)
    inner = MPI.Datatype.Create_struct([1, 1, 1], [0, 24, 64], [pair, column, pair])
    outer = MPI.Datatype.Create_struct([1, 1, 1], [0, 88, 128], [inner, column, inner]).Commit()
    for win, case in each_window(count=27):
        data, back = np.arange(1, 18), np.zeros(17, "i8")
        win.Fence()
        win.Put(data, right, (case.at(right), 1, outer))
        win.Fence()
        win.Get(back, right, (case.at(right), 1, outer))
        win.Fence()
        assert (
            case.memory[[2, 0, 3, 5, 7, 10, 8, 11, 13, 15, 18, 16, 19, 21, 23, 26, 24]].tolist()
            == data.tolist()
            == back.tolist()
        )


@pytest.mark.mpiaio(ranks=2)
def test_memory_that_is_detached_during_accesses_is_left_alone():
    count = 1 << 21
    win, memory = MPI.Win.Create_dynamic(comm=world), np.zeros(count, "i8")
    address, data = world.bcast(MPI.Get_address(memory)), np.ones(count, "i8")
    for access in (win.Put, win.Accumulate, win.Get):
        memory[:], data[:] = 0, 1
        win.Attach(memory)
        world.Barrier()
        if world.rank == 1:
            win.Lock(0)
            world.send(None, 0)
            access(data, 0, address)
            try:
                win.Unlock(0)
            except MPI.Exception as error:
                assert error.Get_error_class() == MPI.ERR_RMA_RANGE
        else:
            world.recv(source=1)
            time.sleep(0.002)
        win.Detach(memory)
        memory[:] = 7
        world.Barrier()
        assert (memory == 7).all() and data.max() <= 1
    win.Free()


@pytest.mark.mpiaio(ranks=3)
def test_accumulates_keep_their_order_whatever_their_size():
    _, right = neighbours()
    for win, case in each_window(count=LARGE):
        at, seen = case.at(right), one()
        with locked(win, right, MPI.LOCK_SHARED):
            win.Accumulate(np.full(LARGE, 3), right, at, MPI.REPLACE)
            win.Accumulate(one(5), right, at, MPI.PROD)
            win.Accumulate(np.full(2000, 1), right, at, MPI.SUM)
            win.Fetch_and_op(one(2), seen, right, at, MPI.PROD)
            whole = np.empty(LARGE, "i8")
            win.Get_accumulate(None, whole, right, at, MPI.NO_OP)
            win.Accumulate(np.full(LARGE, 10), right, at, MPI.SUM)
        world.Barrier()
        assert seen[0] == 16
        assert whole.tolist() == [32] + [4] * 1999 + [3] * (LARGE - 2000)
        assert np.array_equal(case.memory, whole + 10)


@pytest.mark.mpiaio(ranks=3)
def test_pairs_are_accumulated_whole():
    pair = np.dtype([("value", "i2"), ("rank", "i4")], align=True)
    for win, case in each_window(count=2, dtype=pair):
        mine = np.array([(world.rank + 1, world.rank), (5 - world.rank, world.rank)], pair)
        win.Fence()
        win.Accumulate([mine, MPI.SHORT_INT], 0, case.at(0), MPI.MAXLOC)
        win.Fence()
        assert world.rank or case.memory.tolist() == [(3, 2), (5, 0)]


@pytest.mark.mpiaio(ranks=2)
async def test_request_forms_are_futures():
    _, right = neighbours()
    for win, case in each_window(count=LARGE):
        await win.Ilock(right)
        for count in (1, LARGE):
            data, old, new = np.full(count, 4), np.empty(count, "i8"), np.empty(count, "i8")
            request = win.Rput(data, right, case.at(right))
            assert asyncio.isfuture(request)
            await request
            data[:] = 1  # the buffer is the program's again
            await win.Iflush(right)
            await asyncio.gather(
                win.Raccumulate(data, right, case.at(right)),
                win.Rget_accumulate(data, old, right, case.at(right)),
            )
            await win.Iflush_local(right)
            await win.Rget(new, right, case.at(right))
            assert (old == 5).all() and (new == 6).all()
        await win.Rget(None, MPI.PROC_NULL)
        await win.Iunlock(right)


@pytest.mark.mpiaio(ranks=2)
def test_access_outside_the_window_raises_at_once_and_touches_nothing():
    _, right = neighbours()
    two, old = np.ones(2, "i8"), np.full(2, -1)
    backwards = MPI.INT64_T.Create_hvector(2, 1, -16).Commit()
    for win, case in each_window(STATIC):
        win.Fence()
        for target in (7, 8, -1, 2**60, 2**70, (0, 9), (0, 2**62), (1, 1, backwards)):
            with raises_class(MPI.ERR_RMA_RANGE, f"of rank {right}"):
                win.Put(two, right, target)
            for call, *buffers in (
                (win.Get, old),
                (win.Rget, old),
                (win.Accumulate, two),
                (win.Get_accumulate, two, old),
            ):
                with raises_class(MPI.ERR_RMA_RANGE):
                    call(*buffers, right, target)
        with raises_class(MPI.ERR_RMA_RANGE):
            win.Fetch_and_op(two[:1], old[:1], right, 8)
        with raises_class(MPI.ERR_RMA_RANGE):
            win.Compare_and_swap(two[:1], one(), old[:1], right, 8)
        win.Fence()
        assert not case.memory.any() and (old == -1).all()
        win.Fence()
        win.Put(two, right, 6)
        win.Put(two, right, (2, 1, backwards))
        win.Fence()
        assert case.memory.tolist() == [1, 0, 1, 0, 0, 0, 1, 1]


@pytest.mark.mpiaio(ranks=2)
def test_the_targets_own_size_and_unit_count():
    win = MPI.Win.Create(bytearray(8 * world.rank), 1 + 3 * world.rank, comm=world)
    win.Fence()
    win.Put(b"abcd", 1, 1) if world.rank == 0 else win.Put(b"", 0)
    with raises_class(MPI.ERR_RMA_RANGE):
        win.Put(b"a", 0)
    win.Fence()
    assert bytes(win.tomemory()) == b"\0\0\0\0abcd" * world.rank
    win.Free()


@pytest.mark.mpiaio(ranks=2)
def test_a_dynamic_window_reports_at_the_next_synchronisation():
    _, right = neighbours()
    for win, case in each_window(["dynamic"], count=LARGE):
        for rank in (right, world.rank):
            for count in (2, LARGE):
                data, old = np.ones(count, "i8"), np.full(count, -1)
                beyond = case.at(rank, LARGE - count + 1)
                for call, *buffers in (
                    (win.Put, data),
                    (win.Get, old),
                    (win.Accumulate, data),
                    (win.Get_accumulate, data, old),
                ):
                    win.Fence()
                    call(*buffers, rank, beyond)
                    with raises_class(MPI.ERR_RMA_RANGE, "has not attached"):
                        win.Fence()
                    win.Lock(rank, MPI.LOCK_SHARED)
                    call(*buffers, rank, beyond)
                    with raises_class(MPI.ERR_RMA_RANGE):
                        win.Flush_local(rank)
                    win.Flush(rank)  # it is raised once
                    call(*buffers, rank, -8)
                    with raises_class(MPI.ERR_RMA_RANGE):
                        win.Unlock(rank)
                with locked(win, rank), raises_class(MPI.ERR_RMA_RANGE):
                    win.Rget(old, rank, beyond).Wait()
                assert (old == -1).all()
        world.Barrier()
        assert not case.memory.any()


@pytest.mark.mpiaio(ranks=2)
def test_attach_and_detach():
    _, right = neighbours()
    win, memory = MPI.Win.Create_dynamic(comm=world), np.zeros(6, "i8")
    base = world.sendrecv(MPI.Get_address(memory), right)
    for piece in (memory[4:], memory[:1], memory[1:2]):
        win.Attach(piece)
    with raises_class(MPI.ERR_RMA_ATTACH):
        win.Attach(memory[3:5])
    with raises_class(MPI.ERR_BASE):
        win.Detach(memory[5:])
    around_the_gap = MPI.INT64_T.Create_hindexed([2, 1], [base, base + 40]).Commit()
    win.Fence()
    win.Put(np.arange(1, 4), right, (0, 1, around_the_gap))
    win.Fence()
    assert memory.tolist() == [1, 2, 0, 0, 0, 3]
    win.Detach(memory[4:])
    win.Fence()
    win.Put(np.full(3, 9), right, (0, 1, around_the_gap))
    with raises_class(MPI.ERR_RMA_RANGE):
        win.Fence()
    assert memory.tolist() == [1, 2, 0, 0, 0, 3]
    win.Free()
    with MPI.Win.Allocate(8) as win, raises_class(MPI.ERR_RMA_FLAVOR):
        win.Attach(memory)


@pytest.mark.mpiaio(ranks=2)
def test_bad_arguments_are_named():
    _, right = neighbours()
    mine = MPI.Op.Create(lambda *_: None)
    pair = MPI.INT.Create_contiguous(2).Commit()
    for win, case in each_window():
        at = case.at(right)
        win.Fence()
        for error_class, call, *arguments in (
            (MPI.ERR_RANK, win.Put, one(), 2),
            (MPI.ERR_RANK, win.Get, one(), MPI.ANY_SOURCE),
            (MPI.ERR_COUNT, win.Put, one(), right, (at, -1)),
            (MPI.ERR_TRUNCATE, win.Put, np.ones(2, "i8"), right, (at, 1)),
            (MPI.ERR_TRUNCATE, win.Get, one(), right, (at, 2)),
            (MPI.ERR_TYPE, win.Put, one(), right, (at, 1, MPI.INT.Create_contiguous(2))),
            (MPI.ERR_TYPE, win.Accumulate, one(), right, (at, 1, MPI.DOUBLE)),
            (MPI.ERR_TYPE, win.Compare_and_swap, *[[one(), pair]] * 3, right, at),
            (MPI.ERR_OP, win.Accumulate, one(), right, at, mine),
            (MPI.ERR_OP, win.Accumulate, [one(), "d"], right, at, MPI.BAND),
        ):
            with raises_class(error_class):
                call(*arguments)
        with pytest.raises(ValueError, match="single element"):
            win.Fetch_and_op(np.ones(2), one(), right, at)
        with pytest.raises(ValueError, match="target"):
            win.Put(one(), right, 1.5)
        with pytest.raises(BufferError):
            win.Get(b"read-only", right, at)
        win.Fence()
        assert not case.memory.any()
