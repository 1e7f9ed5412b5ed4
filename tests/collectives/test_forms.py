"""Nonblocking and persistent forms, objects, intercommunicators and neighbourhoods."""

import asyncio
import random
import threading
import time

import numpy as np
import pytest
from collectives.cases import blank, data, folded, operand, operations, same

from mpiaio import MPI

world = MPI.COMM_WORLD


@pytest.mark.mpiaio(ranks=3)
async def test_many_collectives_may_be_in_flight():
    choices, pending = random.Random(5), []
    for _ in range(200):
        count, root = choices.choice((0, 3, 20_000)), choices.randrange(3)
        kind = choices.randrange(4)
        own, result = operand(world.rank, count), blank(count)
        if kind == 0:
            pending.append((world.Iallreduce(own, result), result, folded(np.add, range(3), count)))
        elif kind == 1:
            pending.append((world.Ibcast(own, root), own, operand(root, count)))
        elif kind == 2:
            expected = folded(np.add, range(world.rank + 1), count)
            pending.append((world.Iscan(own, result), result, expected))
        else:
            pending.append((world.iallgather(own), None, [operand(r, count) for r in range(3)]))
    random.Random(world.rank).shuffle(pending)
    for request, result, expected in pending:
        value = await request
        same(value if result is None else result, expected)


@pytest.mark.mpiaio(ranks=3)
def test_persistent_requests_start_in_any_order():
    own = blank(30_000)
    total, prefix, share = blank(30_000), blank(30_000), blank(10_000)
    requests = [
        world.Allreduce_init(own, total),
        world.Scan_init(own, prefix),
        world.Reduce_scatter_init(own, share),
        world.Barrier_init(),
    ]
    order = random.Random(world.rank)
    for step in range(5):
        own[:] = step + world.rank
        MPI.Prequest.Startall(order.sample(requests, len(requests)))
        assert world.allreduce(1) == 3
        MPI.Request.Waitall(requests)
        assert set(total) == set(share) == {3 * step + 3}
        assert set(prefix) == {sum(range(step, step + world.rank + 1))}


@pytest.mark.mpiaio(ranks=5)
def test_a_collective_advances_while_a_rank_is_away():
    for count in (1, 300_000):
        total = blank(count)
        request = world.Iallreduce(operand(world.rank, count), total)
        expected = folded(np.add, range(5), count)
        if world.rank == 0:  # whom the others need in the middle of every algorithm
            deadline = time.monotonic() + 30
            while not np.array_equal(total, expected):
                assert time.monotonic() < deadline
                time.sleep(0.01)
        request.Wait()
        same(total, expected)


@pytest.mark.mpiaio(ranks=2)
async def test_a_timeout_only_ends_the_awaiting():
    if world.rank == 0:
        request = world.iallreduce(1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(request, 0.02)
        world.send("go on", 1)
    else:
        world.recv(source=0)
        request = world.iallreduce(2)
    assert await request == 3


@pytest.mark.mpiaio(ranks=3)
def test_threads_run_collectives_on_their_own_communicators():
    def work(comm, results):
        for count in (1, 20_000) * 20:
            for op, function in operations():
                total = blank(count)
                comm.Allreduce(operand(comm.rank, count), total, op)
                results.append(np.array_equal(total, folded(function, range(3), count)))

    results = []
    threads = [threading.Thread(target=work, args=(world.Dup(), results)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 240


@pytest.mark.mpiaio(ranks=4)
def test_objects_are_snapshots_and_results_are_copies():
    def add_in_place(left, right):
        left += right
        right[:] = -1
        return left

    me = world.rank
    for count in (2, 50_000):
        ones = np.ones(count)
        for start, expected in (
            (lambda own: world.ibcast(own), ones),
            (lambda own: world.igather(own, 1), [ones] * 4 if me == 1 else None),
            (lambda own: world.iscatter([own] * 4), ones),
            (lambda own: world.iallgather(own), [ones] * 4),
            (lambda own: world.ialltoall([own] * 4), [ones] * 4),
            (lambda own: world.ireduce(own, add_in_place, 2), 4 * ones if me == 2 else None),
            (lambda own: world.iallreduce(own, add_in_place), 4 * ones),
            (lambda own: world.iscan(own, add_in_place), (me + 1) * ones),
            (lambda own: world.iexscan(own, add_in_place), me * ones if me else None),
        ):
            own = ones.copy()
            request = start(own)
            own[:] = 7
            same(request.wait(), expected)
            same(own, 7 * ones)

        for result in (
            world.bcast(ones, 0),
            world.scatter([ones] * 4),
            world.allgather(ones)[me],
            world.alltoall([ones] * 4)[me],
            MPI.COMM_SELF.gather(ones)[0],
            MPI.COMM_SELF.allreduce(ones),
        ):
            result += 1
            assert set(ones) == {1}


@pytest.mark.mpiaio(ranks=5)
def test_intercommunicators():
    groups = [1, 3], [0, 2, 4]
    side = world.rank in groups[1]
    ours, theirs = groups[side], groups[not side]
    inter = world.Split(side).Create_intercomm(0, world, theirs[0])
    me = world.rank
    inter.Barrier()
    assert inter.allgather(me) == theirs
    assert inter.allreduce([me]) == theirs
    assert inter.alltoall([(me, rank) for rank in theirs]) == [(rank, me) for rank in theirs]

    for count in (0, 6, 60_000):
        for op, function in operations():
            own, total = operand(me, count), blank(count)
            inter.Allreduce(own, total, op)
            same(total, folded(function, theirs, count))
            share = blank(count // len(ours))
            inter.Reduce_scatter_block(own, share, op)
            same(share, total.reshape(len(ours), len(share))[inter.rank])

        for root in range(5):
            at = theirs.index(root) if root in theirs else MPI.ROOT if root == me else MPI.PROC_NULL
            buffer = data(me, count)
            inter.Bcast(buffer, at)
            same(buffer, data(root if root in theirs else me, count))

            total, whole = blank(count), blank(count * len(theirs))
            inter.Reduce(operand(me, count), total, MPI.SUM, at)
            inter.Gather(data(me, count), whole, at)
            listed = inter.reduce([me], root=at)
            if root == me:
                same(total, folded(np.add, theirs, count))
                same(whole, np.concatenate([data(rank, count) for rank in theirs]))
            assert listed == (theirs if root == me else None)
            assert inter.scatter(theirs, at) == (me if root in theirs else None)


@pytest.mark.mpiaio(ranks=4)
def test_neighborhoods():
    for dims, periods in (([4], [False]), ([2, 2], [True, False]), ([1, 4], [True, True])):
        grid = world.Create_cart(dims, periods)
        around = [rank for axis in range(len(dims)) for rank in grid.Shift(axis, 1)]
        sides = range(len(around))
        # What a neighbour sends upwards arrives from below, even where it is on both sides.
        expected = [
            None if rank == MPI.PROC_NULL else 10 * rank + (side ^ 1)
            for side, rank in enumerate(around)
        ]
        given = [10 * grid.rank + side for side in sides]
        assert grid.neighbor_alltoall(given) == expected
        result = blank(len(around))
        grid.Neighbor_alltoall(np.array(given), result)
        same(result, [-1 if value is None else value for value in expected])
        assert grid.ineighbor_allgather(grid.rank).wait() == [
            None if rank == MPI.PROC_NULL else rank for rank in around
        ]

    lower, higher = list(range(world.rank)), list(range(world.rank + 1, 4))
    graph = world.Create_dist_graph_adjacent(lower, higher)
    result = blank(sum(lower) + len(lower))
    counts = [rank + 1 for rank in lower]
    graph.Neighbor_allgatherv(data(world.rank, world.rank + 1), [result, counts])
    same(result, [item for rank in lower for item in data(rank, rank + 1)])
