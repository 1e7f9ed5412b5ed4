"""Communicators that span nodes. The layouts are made up: a letter names each rank's node."""

import itertools
from collections import Counter

import numpy as np
import pytest
from collectives.cases import blank, data, folded, operand, operations, same

from mpiaio import MPI
from mpiaio._binding import NO_OP, NO_ROOT, Action
from mpiaio.collectives import allreduce, barrier, bcast, reduce, reduce_scatter
from mpiaio.collectives.builder import ScheduleBuilder, ScheduleCache

LAYOUTS = "aaaabbbb", "abcabcab", "abbbbbbc", "aabbaacc"
SUM = 1  # any predefined operation's code


def crossings(layout, call, root, size_class, op):
    """The messages between nodes, as (sender, receiver). All messages must pair up."""
    ranks = range(len(layout))
    sent, received = Counter(), Counter()
    for rank in ranks:
        builder = ScheduleBuilder(
            ScheduleCache(rank, ranks, None, layout), call, root, size_class, op
        )
        call.write(builder)
        for step in builder.steps:
            if step.action == Action.SEND:
                sent[rank, step.peer] += 1
            elif step.action in (Action.RECEIVE, Action.RECEIVE_REDUCE):
                received[step.peer, rank] += 1
    assert sent == received
    return [pair for pair in sent.elements() if layout[pair[0]] != layout[pair[1]]]


@pytest.mark.parametrize("layout", [*LAYOUTS, "abcde" * 9])
def test_one_rank_of_each_node_uses_the_network(layout):
    nodes, last = len(set(layout)), len(layout) - 1
    for size_class in (4, 25):
        for call, root, op in (
            (barrier.BARRIER, NO_ROOT, NO_OP),
            (bcast.BCAST, last, NO_OP),
            (reduce.REDUCE, last, SUM),
            (allreduce.ALLREDUCE, NO_ROOT, SUM),
            (reduce_scatter.REDUCE_SCATTER, NO_ROOT, SUM),
        ):
            pairs = crossings(layout, call, root, size_class, op)
            assert len({rank for pair in pairs for rank in pair}) == nodes
            if root != NO_ROOT and size_class == 4:
                assert len(pairs) == nodes - 1


@pytest.mark.mpiaio(ranks=8)
def test_results_are_right_on_any_layout():
    for layout in LAYOUTS:
        comm = MPI.COMM_WORLD.Dup()
        coll = comm._state.coll
        coll.schedules = ScheduleCache(coll.rank, range(coll.size), None, layout)
        comm.Barrier()
        for count, root in itertools.product((0, 5, 40_000), (0, 5)):
            buffer = data(comm.rank, count)
            comm.Bcast(buffer, root)
            same(buffer, data(root, count))
            for op, function in operations():
                expected = folded(function, range(8), count)
                total = operand(comm.rank, count)
                comm.Allreduce(MPI.IN_PLACE, total, op)
                same(total, expected)
                total = blank(count)
                comm.Reduce(operand(comm.rank, count), total, op, root)
                same(total, expected if comm.rank == root else blank(count))
            assert comm.bcast(comm.rank, root) == root
            assert comm.reduce([comm.rank], root=root) == (
                [*range(8)] if comm.rank == root else None
            )
        assert comm.allreduce([comm.rank]) == list(range(8))
        share = blank(1)
        comm.Reduce_scatter_block(np.arange(8), share)
        assert share[0] == 8 * comm.rank
