"""A collective that goes wrong raises, on every rank that cannot finish."""

import contextlib
import gc
import os
import time
from unittest import mock

import numpy as np
import pytest
from collectives.cases import blank, data, forcing, same

from mpiaio import MPI
from mpiaio.collectives import selection

world = MPI.COMM_WORLD


def error_of(call, *args):
    with pytest.raises(MPI.Exception) as caught:
        call(*args)
    return caught.value


@pytest.mark.mpiaio(ranks=5)
def test_a_finished_rank_fails_all_who_need_it():
    comm = world.Dup()
    if comm.rank == 3:
        return
    for count in (1, 100_000):
        own = data(comm.rank, count)
        for call, *args in (
            (comm.Barrier,),
            (comm.Bcast, blank(count), 3),
            (comm.Allreduce, own, blank(count)),
            (comm.Allgather, own, blank(5 * count)),
            (comm.Alltoall, blank(5 * count), blank(5 * count)),
            (comm.Reduce_scatter_block, blank(5 * count), blank(count)),
            (comm.allreduce, own),
            (comm.allgather, own),
        ):
            assert error_of(call, *args).error_class == MPI.ERR_PROC_FAILED


@pytest.mark.mpiaio(ranks=2)
def test_a_mismatch_names_both_calls_and_ranks():
    small = blank(1)
    for calls, names in (
        ((lambda c: c.Barrier(), lambda c: c.allgather(0)), ("Barrier", "allgather")),
        (
            (lambda c: c.allreduce(1, MPI.SUM), lambda c: c.allreduce(1, MPI.MAX)),
            ("allreduce(op=SUM)", "allreduce(op=MAX)"),
        ),
        (
            (lambda c: c.Bcast(small, 1), lambda c: c.Allreduce(MPI.IN_PLACE, small)),
            ("Bcast(root=1)", "Allreduce(op=SUM)"),
        ),
    ):
        for late in (0, 1):
            comm = world.Dup()
            time.sleep(0.02 * (comm.rank == late))
            error = error_of(calls[comm.rank], comm)
            assert error.error_class == MPI.ERR_NOT_SAME
            for rank, name in enumerate(names):
                assert f"rank {rank} called {name}" in str(error)
            assert comm.allreduce(1) == 2


@pytest.mark.mpiaio(ranks=2)
def test_a_mismatch_in_which_nobody_receives_is_raised_later():
    comm, raised = world.Dup(), []
    for step in (lambda: comm.bcast(None, comm.rank), world.barrier, comm.barrier):
        try:
            step()
        except MPI.Exception as error:
            raised.append(str(error))
    # Which rank finds it, and in which call, depends on when each root's message arrives.
    texts = world.allreduce(raised)
    assert texts
    assert all("bcast(root=0)" in text and "bcast(root=1)" in text for text in texts)


@pytest.mark.mpiaio(ranks=3)
def test_buffers_of_different_sizes():
    for counts in ((5, 4, 5), (4, 5, 4), (1, 100_000, 1), (100_000, 100_001, 100_000)):
        count = counts[world.rank]
        memory = blank(count + 1)
        error = error_of(world.Dup().Allreduce, data(0, count), memory[:-1])
        assert error.error_class == MPI.ERR_TRUNCATE
        assert memory[-1] == -1

    if world.rank == 0:
        assert error_of(world.Gather, blank(1), blank(3)).error_class == MPI.ERR_TRUNCATE
    else:
        world.Gather(blank(2), None)
    assert world.allreduce(1) == 3


@pytest.mark.mpiaio(ranks=8)
def test_an_operation_that_raises_leaves_nobody_waiting():
    def refuse(*operands):
        raise ZeroDivisionError("no such sum")

    op = MPI.Op.Create(refuse, commute=True)
    for comm in forcing("allreduce"):
        if comm.size == 1:
            continue
        for count in (16, 50_000):
            result = blank(count)
            with pytest.raises((ZeroDivisionError, MPI.Exception), match="no such sum"):
                comm.Allreduce(data(0, count), result, op)
            result[:] = 7
            with pytest.raises((ZeroDivisionError, MPI.Exception), match="no such sum"):
                comm.allreduce(1, refuse)
            assert comm.allreduce(1) == comm.size
            same(result, np.full(count, 7))


@pytest.mark.mpiaio(ranks=2)
def test_bad_arguments_take_no_place_in_the_order():
    one, two = blank(1), blank(2)
    if world.rank == 0:
        assert "root 2" in str(error_of(world.Bcast, one, 2))
        assert error_of(world.gather, 1, MPI.ROOT).error_class == MPI.ERR_ROOT
        assert error_of(world.Allreduce, np.ones(1), np.ones(1), MPI.BXOR) == MPI.ERR_OP
        assert error_of(world.allreduce, 1, MPI.OP_NULL) == MPI.ERR_OP
        assert error_of(world.Reduce_scatter, one, two, [2, -1]) == MPI.ERR_COUNT
        assert error_of(MPI.COMM_NULL.Barrier) == MPI.ERR_COMM
        for kind, text, call, *args in (
            (ValueError, "count", world.Allreduce, one, two),
            (ValueError, "datatypes", world.Iallreduce, one, np.ones(1)),
            (ValueError, "add up to 3", world.Reduce_scatter, two, one, [1, 2]),
            (ValueError, "recvcounts", world.Reduce_scatter, MPI.IN_PLACE, two),
            (ValueError, "2 items", world.scatter, [1, 2, 3]),
            (TypeError, "'sum'", world.allreduce, 1, "sum"),
            (TypeError, "pickle", world.bcast, (item for item in ())),
            (TypeError, "float", world.Bcast, one, 0.0),
        ):
            with pytest.raises(kind, match=text):
                call(*args)
    assert world.allreduce(1) == 2


def test_an_error_that_nobody_reads_becomes_a_warning(recwarn):
    gc.collect()  # the garbage of earlier tests may warn too
    recwarn.clear()
    error_of(MPI.COMM_SELF.Igather(blank(3), blank(2)).Wait)
    MPI.COMM_SELF.Igather(blank(3), blank(1))
    gc.collect()
    (warning,) = (str(each.message) for each in recwarn if each.category is RuntimeWarning)
    assert "Gather failed" in warning and "24 bytes, for a buffer of 8" in warning


@pytest.mark.parametrize(
    ("setting", "hint"), [("allreduce=fastest", "doubling"), ("all=ring", "allgather")]
)
def test_a_bad_setting_lists_the_choices(setting, hint):
    with mock.patch.dict(os.environ, {selection.SETTING: setting}):
        comm = MPI.COMM_SELF.Split(0)  # a duplicate would have its parent's setting
    text = str(error_of(comm.allreduce, 1))
    assert setting in text and hint in text
    assert MPI.COMM_SELF.allreduce(1) == 1


@pytest.mark.mpiaio(ranks=4)
def test_a_mismatch_fails_ranks_that_wait_only_for_each_other():
    comm, rank = world.Dup(), world.rank
    if rank in (0, 3):
        world.sendrecv(0, 3 - rank, source=3 - rank)  # rank 0 has no link to its root yet
    time.sleep([0.3, 0.6, 0.6, 0.1][rank])
    if rank == 3:
        with contextlib.suppress(MPI.Exception):
            comm.Gather(blank(1), None, root=0)
    else:
        error = error_of(comm.Bcast, blank(1), [1, 2, 1][rank])
        assert error.error_class == MPI.ERR_NOT_SAME
        assert str(error).count("ranks disagree") == 1
    world.Barrier()


@pytest.mark.mpiaio(ranks=3)
def test_a_mismatch_with_two_peers_is_raised_once():
    world.alltoall([0] * 3)
    for root in (1, 2):
        comm = world.Dup()
        world.Barrier()
        if world.rank == 0:
            request = comm.Ibcast(blank(1), root)
            time.sleep(0.3)
            assert error_of(request.Wait).error_class == MPI.ERR_NOT_SAME
        else:
            time.sleep(0.1)
            with contextlib.suppress(MPI.Exception):
                comm.Gather(blank(1), None, root=0)
        world.Barrier()
        comm.Barrier()


@pytest.mark.mpiaio(ranks=4)
async def test_a_mismatch_in_which_all_wait_is_raised():
    rank = world.rank
    error = error_of(world.Dup().bcast, None, rank ^ 1 if rank < 2 else 0)
    assert "called bcast(root=0)" in str(error) and "called bcast(root=1)" in str(error)
    with pytest.raises(MPI.Exception, match=r"called Reduce\(root=., op=SUM\), but rank"):
        await world.Dup().Ireduce(blank(1), blank(1), root=rank)


@pytest.mark.mpiaio(ranks=4)
def test_a_long_wait_in_collectives_that_match_is_left_alone():
    half = world.Split(world.rank % 2)
    inter = half.Create_intercomm(0, world, 1 - world.rank % 2)
    root = 0 if world.rank % 2 else [MPI.ROOT, MPI.PROC_NULL][half.rank]
    inter.bcast(1, root)
    inter.Reduce(blank(1), blank(1), root=root)
    world.Gatherv(blank(1), blank(4))
    time.sleep(0.8 * (world.rank == 3))
    assert inter.allreduce(1) == 2
    assert world.allreduce(1) == 4
