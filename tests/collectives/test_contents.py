"""Collectives on arrays that differ in what they hold, or that overlap."""

import contextlib

import numpy as np
import pytest
from collectives.cases import forcing, same
from mpi_checks import raises_class

from mpiaio import MPI

# Each takes a communicator, a rank's own block, and an array with such a block for every rank.
CALLS = {
    "bcast": lambda c, own, whole: c.Bcast(own),
    "gather": lambda c, own, whole: c.Gather(own, whole),
    "scatter": lambda c, own, whole: c.Scatter(whole, own),
    "allgather": lambda c, own, whole: c.Allgather(own, whole),
    "alltoall": lambda c, own, whole: c.Alltoall(whole.copy("K"), whole),
    "reduce": lambda c, own, whole: c.Reduce(own.copy("K"), own),
    "allreduce": lambda c, own, whole: c.Allreduce(MPI.IN_PLACE, own),
    "reduce_scatter": lambda c, own, whole: c.Reduce_scatter_block(whole, own),
    "scan": lambda c, own, whole: c.Scan(own.copy("K"), own),
}


def error_classes(comm, call, *arguments):
    """What a call raised on each rank, with None for a rank on which it finished."""
    with comm.Dup() as twin:
        try:
            call(twin, *arguments)
            outcome = None
        except MPI.Exception as error:
            outcome = error.Get_error_class()
        # A rank that had only to send may hear of a mismatch in its next call.
        with contextlib.suppress(MPI.Exception):
            twin.Barrier()
    return comm.allgather(outcome)


@pytest.mark.mpiaio(ranks=5)
@pytest.mark.parametrize("name", CALLS)
def test_one_rank_with_other_elements_or_another_order_fails_the_call(name):
    for comm in forcing(name, sizes=(2, 5)):
        odd = comm.rank == comm.size - 1
        for dtype, order in (("f8", "C"), ("i8", "F")):
            own = np.ones((2, 3), dtype if odd else "i8", order if odd else "C")
            whole = np.ones((comm.size, 2, 3), own.dtype, order if odd else "C")
            classes = error_classes(comm, CALLS[name], own, whole)
            assert set(classes) <= {MPI.ERR_TYPE, None}
            assert classes[0 if name in ("gather", "reduce") else -1] == MPI.ERR_TYPE, classes


@pytest.mark.mpiaio(ranks=2)
def test_another_width_is_named_at_every_size():
    world = MPI.COMM_WORLD
    for length in (1, 5000, 300_000):
        for types in (("f4", "f8"), ("f8", "f4")):
            own = np.ones(length, types[world.rank])
            with raises_class(MPI.ERR_TYPE) as caught:
                world.Dup().Allreduce(MPI.IN_PLACE, own)
            words = "float32", "float64", "rank 0", "rank 1"
            assert all(word in str(caught.value) for word in words)
            assert error_classes(world, CALLS["bcast"], own, None)[1] == MPI.ERR_TYPE


@pytest.mark.mpiaio(ranks=4)
def test_a_rank_that_takes_bytes_passes_on_what_they_are():
    for comm in forcing("bcast", sizes=(4,)):
        for length in (2, 300_000):
            own = np.ones(length, "f8" if comm.rank == 3 else "i8")
            spec = [own, MPI.BYTE] if comm.rank in (1, 2) else own
            assert error_classes(comm, CALLS["bcast"], spec, None)[3] == MPI.ERR_TYPE
            spec = [own, MPI.BYTE] if comm.rank == 0 else own
            assert error_classes(comm, CALLS["bcast"], spec, None) == [None] * 4


@pytest.mark.mpiaio(ranks=2)
def test_a_fault_in_one_ranks_arguments_fails_those_who_wait_and_the_next_call_works():
    comm = MPI.COMM_WORLD
    ring = comm.Create_cart([2], [True])
    ints, rows = np.ones(4, "i4"), np.ones((2, 4), "i4")
    longs, matrix = np.ones(2, "i8"), np.ones((2, 2))
    for coll, call, good, bad in [
        (comm, comm.Allreduce, (MPI.IN_PLACE, ints), (MPI.IN_PLACE, [longs, MPI.INT])),
        (comm, comm.Allreduce, (matrix, matrix.copy()), (matrix.T, matrix.copy())),
        (comm, comm.Reduce_scatter, (rows, ints, [4, 4]), (rows, [longs, "i"], [4, 4])),
        (comm, comm.Bcast, (longs,), (longs.view("m8[s]"),)),
        (comm, comm.Scatter, (rows, ints), (np.asfortranarray(rows), ints)),
        (comm, comm.Allgather, (ints, rows), (ints, np.asfortranarray(rows))),
        (comm, comm.Alltoall, (rows, rows.copy()), ([longs, 1, MPI.INT], rows)),
        (ring, ring.Neighbor_allgather, (ints, rows), ([longs, 2, MPI.INT], rows)),
    ]:
        with raises_class(MPI.ERR_TYPE):
            call(*(bad if comm.rank == 0 else good))
        assert coll.allreduce(1) == 2
        call(*good)


@pytest.mark.mpiaio(ranks=2)
def test_fortran_arrays_have_their_blocks_along_the_last_axis():
    comm = MPI.COMM_WORLD
    whole = np.asfortranarray(np.arange(24.0).reshape(4, 6))
    comm.Scatter(whole, own := np.zeros((4, 3), order="F"))
    same(own, whole[:, 3 * comm.rank :][:, :3])
    comm.Allgather(own[:3], gathered := np.zeros((3, 6), order="F"))
    same(gathered, whole[:3])
    comm.Allreduce(own[:3], total := np.empty_like(own[:3]))
    same(total, whole[:3, :3] + whole[:3, 3:])
    with raises_class(MPI.ERR_TYPE, "order mismatch"):
        comm.Allgatherv(own, [np.zeros((8, 3)), [12, 12]])
    with raises_class(MPI.ERR_TYPE, "order mismatch"):
        comm.Alltoall(whole, np.zeros((4, 6)))


@pytest.mark.mpiaio(ranks=3)
@pytest.mark.parametrize("length", [2, 3000, 100_000])
def test_buffers_that_overlap_give_what_separate_ones_do(length):
    comm = MPI.COMM_WORLD
    ring, whole = comm.Create_cart([3], [True]), 3 * length

    def twice(send, receive):
        request = comm.Alltoall_init(send, receive)
        for _ in range(2):
            send[:] = np.arange(whole) + comm.rank
            request.Start()
            request.Wait()

    for call, sent, received in [
        (comm.Alltoall, whole, whole),
        (comm.Alltoallv, whole, whole),
        (twice, whole, whole),
        (comm.Allgather, length, whole),
        (comm.Gather, length, whole),
        (comm.Scatter, whole, length),
        (comm.Reduce, whole, whole),
        (lambda a, b: comm.Iallreduce(a, b).Wait(), whole, whole),
        (comm.Scan, whole, whole),
        (comm.Exscan, whole, whole),
        (comm.Reduce_scatter, whole, length),
        (comm.Reduce_scatter_block, whole, length),
        (ring.Neighbor_alltoall, 2 * length, 2 * length),
    ]:
        for first, second, step in ((0, 0, 1), (0, 1, 1), (length + 1, 0, 1), (0, 2, 2)):
            memory = np.arange(8 * length + 4) * (comm.rank + 1)
            send, receive = memory[first::step][:sent], memory[second::step][:received]
            call(send.copy(), expected := receive.copy())
            call(send, receive)
            same(receive, expected)


@pytest.mark.mpiaio(ranks=2)
def test_a_users_operation_on_big_endian_arrays():
    def adding(dtype):
        def add(left, right, datatype):
            np.frombuffer(right, dtype)[:] += np.frombuffer(left, dtype)

        return MPI.Op.Create(add, commute=True)

    comm = MPI.COMM_WORLD
    for length in (3, 100_000):
        values = (np.arange(length) + 0.5).astype(">f8")
        comm.Allreduce(values, total := np.zeros_like(values), adding("=f8"))
        same(total, 2 * values)
        own_order = adding(values.dtype)
        comm.Allreduce([values, MPI.DOUBLE], [total := np.zeros_like(values), "d"], own_order)
        own_order.Reduce_local([values, MPI.DOUBLE], [total, MPI.DOUBLE])
        same(total, 3 * values)


@pytest.mark.mpiaio(ranks=2)
def test_a_users_operation_on_half_precision_labelled_as_short_integers():
    def add(left, right, datatype):
        np.frombuffer(right, "f2")[:] += np.frombuffer(left, "f2")

    for label in (MPI.INT16_T, MPI.UINT16_T):
        halves = np.full(3, 1.5, "f2")
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [halves, label], MPI.Op.Create(add, commute=True))
        assert halves.tolist() == [3, 3, 3]


@pytest.mark.mpiaio(ranks=3)
def test_the_rows_of_a_fortran_array_are_never_taken_for_blocks():
    def fortran(*shape):
        return np.ones(shape, order="F")

    comm = MPI.COMM_WORLD
    ring = comm.Create_cart([3], [True])
    for call, *arguments in [
        (comm.Scatter, fortran(6, 4), np.ones((2, 4))),
        (comm.Scatterv, [fortran(6, 6), [12, 12, 12]], fortran(2, 6)),
        (comm.Allgather, fortran(2, 4), fortran(6, 4)),
        (comm.Allgather, MPI.IN_PLACE, fortran(3, 2)),
        (comm.Alltoall, fortran(3, 2), fortran(3, 2)),
        (comm.Alltoall, fortran(3, 2), np.ones(6)),
        (comm.Reduce_scatter_block, fortran(3, 2), np.ones(2)),
        (comm.Reduce_scatter, fortran(6, 4), np.ones((2, 4))),
        (ring.Neighbor_allgather, np.ones(4), fortran(2, 4)),
        (ring.Neighbor_alltoall, fortran(2, 3), np.ones(6)),
    ]:
        with raises_class(MPI.ERR_TYPE, "order mismatch"):
            call(*arguments)
    comm.Alltoall(fortran(3, 9), fortran(3, 9))
    comm.Allgather(MPI.IN_PLACE, fortran(2, 3))
    comm.Reduce_scatter_block(fortran(4, 6), fortran(4, 2))
    ring.Neighbor_allgather(np.ones(4), fortran(4, 2))


@pytest.mark.mpiaio(ranks=2)
def test_a_reduce_scatter_without_counts_fails_those_who_wait():
    comm = MPI.COMM_WORLD
    target = [np.zeros(1, "i8"), MPI.INT] if comm.rank == 0 else np.zeros(2, "i4")
    with raises_class(MPI.ERR_TYPE):
        comm.Reduce_scatter(np.ones(4, "i4"), target)
    assert comm.allreduce(1) == 2


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("length", [2, 3000, 300_000])
def test_a_collective_does_not_change_what_a_pending_send_delivers(length):
    comm = MPI.COMM_WORLD
    for call in (
        comm.Bcast,
        lambda data: comm.Allreduce(MPI.IN_PLACE, data),
        lambda data: comm.Scan(MPI.IN_PLACE, data),
        lambda data: comm.Allgather(np.zeros(length // 2), data),
    ):
        data = np.full(length, comm.rank + 1.0)
        send = comm.Issend(data, 1 - comm.rank)
        call(data)
        comm.Recv(received := np.zeros(length), 1 - comm.rank)
        send.Wait()
        same(received, np.full(length, 2.0 - comm.rank))
