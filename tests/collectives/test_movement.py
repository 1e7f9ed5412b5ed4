"""Every algorithm that moves buffers, on 1, 2, 3, 5 and 8 ranks."""

import time

import numpy as np
import pytest
from collectives.cases import COUNTS, blank, communicators, data, forcing, roots, same

from mpiaio import MPI

BLOCK_COUNTS = (0, 1, 37, 9001)


def joined(counts):
    return np.concatenate([data(rank, count) for rank, count in enumerate(counts)])


def uneven(comm, count):
    return [count * (rank % 3) for rank in range(comm.size)]


def check_barrier_holds_every_rank_until_the_last_arrives():
    for comm in forcing("barrier"):
        for late in roots(comm):
            if comm.rank == late:
                time.sleep(0.01)
            arrived = time.monotonic()
            comm.Barrier()
            left = time.monotonic()
            assert left >= max(comm.allgather(arrived))


def check_bcast():
    for comm in forcing("bcast"):
        for root in roots(comm):
            for count in COUNTS:
                buffer = data(root, count) if comm.rank == root else blank(count)
                buffer.flags.writeable = comm.rank != root
                comm.Bcast(buffer, root)
                same(buffer, data(root, count))
            assert comm.bcast({"from": comm.rank}, root) == {"from": root}


def check_bcast_between_different_datatypes():
    count = 3 * 50_001
    for comm in forcing("bcast"):
        if comm.rank % 2:
            spread = blank(2 * count)
            every_other = MPI.INT64_T.Create_vector(count, 1, 2).Commit()
            comm.Bcast([spread, 1, every_other])
            same(spread[::2], data(0, count))
            same(spread[1::2], blank(count))
        else:
            buffer = blank(count) if comm.rank else data(0, count)
            comm.Bcast([buffer, MPI.INT64_T])
            same(buffer, data(0, count))


def check_gather():
    for comm in forcing("gather"):
        for root in roots(comm):
            for count in BLOCK_COUNTS:
                for call, counts in (
                    (comm.Gather, [count] * comm.size),
                    (comm.Gatherv, uneven(comm, count)),
                ):
                    own = data(comm.rank, counts[comm.rank])
                    if comm.rank != root:
                        call(own, None, root)
                        call(own, None, root)
                        continue
                    for sendbuf in (own, MPI.IN_PLACE):
                        whole = blank(sum(counts))
                        if sendbuf is MPI.IN_PLACE:
                            whole[sum(counts[:root]) :][: len(own)] = own
                        call(sendbuf, whole if call == comm.Gather else [whole, counts], root)
                        same(whole, joined(counts))
            expected = list(range(comm.size)) if comm.rank == root else None
            assert comm.gather(comm.rank, root) == expected


def check_scatter():
    for comm in forcing("scatter"):
        for root in roots(comm):
            for count in BLOCK_COUNTS:
                for call, counts in (
                    (comm.Scatter, [count] * comm.size),
                    (comm.Scatterv, uneven(comm, count)),
                ):
                    whole = joined(counts)
                    whole.flags.writeable = False
                    spec = whole if call == comm.Scatter else [whole, counts]
                    for in_place in (False, comm.rank == root):
                        own = blank(counts[comm.rank])
                        sendbuf = spec if comm.rank == root else None
                        call(sendbuf, MPI.IN_PLACE if in_place else own, root)
                        same(own, blank(len(own)) if in_place else data(comm.rank, len(own)))
            items = [f"for {rank}" for rank in range(comm.size)] if comm.rank == root else None
            assert comm.scatter(items, root) == f"for {comm.rank}"


def check_allgather():
    for comm in forcing("allgather"):
        for count in BLOCK_COUNTS:
            for call, counts in (
                (comm.Allgather, [count] * comm.size),
                (comm.Allgatherv, uneven(comm, count)),
            ):
                own = data(comm.rank, counts[comm.rank])
                for sendbuf in (own, MPI.IN_PLACE):
                    whole = blank(sum(counts))
                    if sendbuf is MPI.IN_PLACE:
                        whole[sum(counts[: comm.rank]) :][: len(own)] = own
                    call(sendbuf, whole if call == comm.Allgather else [whole, counts])
                    same(whole, joined(counts))
        assert comm.allgather("x" * comm.rank) == ["x" * rank for rank in range(comm.size)]


def check_alltoall():
    for comm in forcing("alltoall"):
        me, ranks = comm.rank, range(comm.size)
        for count in BLOCK_COUNTS:
            varied = [count * ((me + rank) % 3) for rank in ranks]
            offsets = (8 * np.cumsum([0, *varied[:-1]])).tolist()
            for call, counts, details in (
                (comm.Alltoall, [count] * comm.size, [MPI.INT64_T]),
                (comm.Alltoallv, varied, [varied, MPI.INT64_T]),
                (comm.Alltoallw, varied, [varied, offsets, [MPI.INT64_T] * comm.size]),
            ):
                given = np.concatenate([data(10 * me + rank, counts[rank]) for rank in ranks])
                expected = np.concatenate([data(10 * rank + me, counts[rank]) for rank in ranks])
                result = blank(len(given))
                call([given, *details], [result, *details])
                same(result, expected)
                call(MPI.IN_PLACE, [given, *details])
                same(given, expected)
        assert comm.alltoall([(me, rank) for rank in ranks]) == [(rank, me) for rank in ranks]


def check_blocks_may_be_strided_and_out_of_order():
    for comm in communicators():
        ranks = range(comm.size)
        column = MPI.INT64_T.Create_vector(4, 1, comm.size).Create_resized(0, 8).Commit()
        matrix = blank(4 * comm.size).reshape(4, comm.size)
        comm.Allgather([data(comm.rank, 4), MPI.INT64_T], [matrix, 1, column])
        same(matrix.T, [data(rank, 4) for rank in ranks])

        gapped = blank(3 * comm.size).reshape(comm.size, 3)
        places = [3 * rank for rank in reversed(ranks)]
        comm.Allgatherv(data(comm.rank, 2), [gapped, ([2] * comm.size, places)])
        same(gapped[::-1], [[*data(rank, 2), -1] for rank in ranks])


@pytest.mark.mpiaio(ranks=8, timeout=150)
def test_movement():
    """In one job, since starting eight ranks takes longer than any of these."""
    check_barrier_holds_every_rank_until_the_last_arrives()
    check_bcast()
    check_bcast_between_different_datatypes()
    check_gather()
    check_scatter()
    check_allgather()
    check_alltoall()
    check_blocks_may_be_strided_and_out_of_order()
