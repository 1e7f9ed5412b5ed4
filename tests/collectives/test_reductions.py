"""Every algorithm that combines buffers or objects, on 1, 2, 3, 5 and 8 ranks."""

import itertools
import os
import random
import time

import numpy as np
import pytest
from collectives.cases import (
    COUNTS,
    blank,
    communicators,
    folded,
    forcing,
    operand,
    operations,
    roots,
    same,
)

from mpiaio import MPI


def cases(counts=COUNTS):
    """An operation, its equivalent, a count, and whether to work in place."""
    return [
        (op, function, count, in_place)
        for (op, function), count, in_place in itertools.product(operations(), counts, (0, 1))
    ]


def buffers(comm, count, in_place):
    own = operand(comm.rank, count)
    if in_place:
        return MPI.IN_PLACE, own
    own.flags.writeable = False
    return own, blank(count)


def check_reduce():
    for comm in forcing("reduce"):
        ranks = range(comm.size)
        for root in roots(comm):
            for op, function, count, in_place in cases():
                sendbuf, result = buffers(comm, count, in_place and comm.rank == root)
                if comm.rank == root:
                    comm.Reduce(sendbuf, result, op, root)
                    same(result, folded(function, ranks, count))
                else:
                    comm.Reduce(sendbuf, None, op, root)
                    same(sendbuf, operand(comm.rank, count))
            assert comm.reduce([comm.rank], root=root) == ([*ranks] if comm.rank == root else None)


def check_allreduce():
    for comm in forcing("allreduce"):
        for op, function, count, in_place in cases():
            sendbuf, result = buffers(comm, count, in_place)
            comm.Allreduce(sendbuf, result, op)
            same(result, folded(function, range(comm.size), count))
        assert comm.allreduce([comm.rank]) == list(range(comm.size))
        assert comm.allreduce(str(comm.rank), lambda a, b: a + b) == "01234567"[: comm.size]


def check_a_ring_of_several_segments():
    for comm in communicators((2, 3)):
        for count in (262_145, 1_100_003):
            own = operand(comm.rank, count)
            comm.Allreduce(MPI.IN_PLACE, own)
            same(own, folded(np.add, range(comm.size), count))


def check_reduce_scatter():
    for comm in forcing("reduce_scatter"):
        for op, function, count, in_place in cases((0, 1, 37, 9001)):
            for form in ("block", "counted", "uncounted"):
                counts = [count * (1 if form == "block" else rank % 3) for rank in range(comm.size)]
                share = counts[comm.rank]
                sendbuf, result = buffers(comm, sum(counts), in_place and form != "uncounted")
                if sendbuf is not MPI.IN_PLACE:
                    result = blank(share)
                if form == "block":
                    comm.Reduce_scatter_block(sendbuf, result, op)
                else:
                    comm.Reduce_scatter(sendbuf, result, counts if form == "counted" else None, op)
                total = folded(function, range(comm.size), sum(counts))
                same(result[:share], total[sum(counts[: comm.rank]) :][:share])


def check_scans():
    for comm in forcing("scan"):
        for op, function, count, in_place in cases():
            sendbuf, result = buffers(comm, count, in_place)
            comm.Scan(sendbuf, result, op)
            same(result, folded(function, range(comm.rank + 1), count))

            sendbuf, result = buffers(comm, count, in_place)
            before = result.copy()
            comm.Exscan(sendbuf, result, op)
            same(result, folded(function, range(comm.rank), count) if comm.rank else before)
        assert comm.scan([comm.rank]) == list(range(comm.rank + 1))
        assert comm.exscan([comm.rank]) == (list(range(comm.rank)) or None)


def check_the_bits_depend_neither_on_the_rank_nor_on_the_order_of_arrival():
    delays = random.Random(os.getpid())
    for comm in forcing("allreduce"):
        for count in (5, 20_001):
            generator = np.random.default_rng(comm.rank)
            own = generator.normal(size=count) * 10.0 ** generator.integers(-8, 8, count)
            results = set()
            for _ in range(3):
                time.sleep(delays.random() / 500)
                total = np.empty(count)
                comm.Allreduce(own, total)
                results.add(total.tobytes())
            assert len(results) == 1
            assert comm.bcast(results) == results
            np.testing.assert_allclose(total, sum(comm.allgather(own)), rtol=1e-9, atol=1e-6)


def check_objects_are_bracketed_as_a_binomial_tree_by_every_algorithm():
    brackets = {1: "0", 2: "(01)", 3: "((01)2)", 5: "(((01)(23))4)", 8: "(((01)(23))((45)(67)))"}
    for comm in itertools.chain(forcing("allreduce"), forcing("reduce")):
        last = comm.size - 1
        assert comm.allreduce(str(comm.rank), "({}{})".format) == brackets[comm.size]
        at_root = comm.reduce(str(comm.rank), "({}{})".format, last)
        assert at_root == (brackets[comm.size] if comm.rank == last else None)


def check_views_other_types_and_pairs():
    pair = np.dtype([("value", "f8"), ("index", "i4")], align=True)
    for comm in communicators((2, 5)):
        ranks = range(comm.size)
        for count in (3, 100_003):
            for dtype in ("f2", ">f4", "c16", "u1"):
                own = np.full(2 * count, comm.rank + 1, dtype)
                total = np.zeros(3 * count, dtype)
                comm.Allreduce(own[::-2], total[::3])
                same(total.reshape(count, 3), [[sum(ranks) + comm.size, 0, 0]] * count)

            own, best = np.zeros(count, pair), np.zeros(count, pair)
            own["value"], own["index"] = np.arange(count) % comm.size == comm.rank, comm.rank
            comm.Allreduce([own, MPI.DOUBLE_INT], [best, MPI.DOUBLE_INT], MPI.MAXLOC)
            same(best["index"], np.arange(count) % comm.size)


@pytest.mark.mpiaio(ranks=8, timeout=150)
def test_reductions():
    """In one job, since starting eight ranks takes longer than any of these."""
    check_reduce()
    check_allreduce()
    check_a_ring_of_several_segments()
    check_reduce_scatter()
    check_scans()
    check_the_bits_depend_neither_on_the_rank_nor_on_the_order_of_arrival()
    check_objects_are_bracketed_as_a_binomial_tree_by_every_algorithm()
    check_views_other_types_and_pairs()
