"""Grids and graphs, and balanced dimensions."""

import itertools
import math
import random

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD


@pytest.mark.mpiaio(ranks=7)
async def test_grids_agree_with_numpy():
    for dims in ([7], [2, 3], [3, 1, 2], [2, 2], []):
        ranks = np.arange(math.prod(dims)).reshape(dims)
        for periods in itertools.product([False, True], repeat=len(dims)):
            cart = await world.Icreate_cart(np.array(dims, int), np.array(periods, bool))
            assert world.Cart_map(dims) == (world.rank if cart else MPI.UNDEFINED)
            assert bool(cart) == (world.rank < ranks.size)
            if cart:
                check_grid(cart.Dup(), ranks, periods)


def check_grid(cart, ranks, periods):
    here = tuple(cart.coords)
    assert ranks[here] == cart.Get_cart_rank(here) == world.rank
    for axis, periodic in enumerate(periods):
        line = ranks[(*here[:axis], slice(None), *here[axis + 1 :])].tolist()
        for disp in (1, -2, 9):
            places = here[axis] - disp, here[axis] + disp
            assert cart.Shift(axis, disp) == tuple(
                line[p % len(line)] if periodic or 0 <= p < len(line) else MPI.PROC_NULL
                for p in places
            )
        row = cart.Sub([a == axis for a in range(cart.ndim)])
        assert row.topo == ([len(line)], [periodic], [here[axis]])
        assert row.allgather(world.rank) == line
    heard = [None if rank == MPI.PROC_NULL else rank for rank in cart.inedges]
    assert cart.neighbor_allgather(cart.rank) == heard


@pytest.mark.mpiaio(ranks=4)
def test_any_rank_may_name_the_edges_of_a_distributed_graph():
    chance = random.Random(3)
    for _ in range(20):
        edges = [[chance.randrange(4) for _ in range(3)] + [weight] for weight in range(9)]
        named = [edge[1:] for edge in edges if edge[0] == world.rank]
        tails, heads, weights = ([edge[i] for edge in named] for i in range(3))
        graph = world.Create_dist_graph(tails, [1] * len(named), heads, weights)
        sources, destinations, (inward, outward) = graph.Get_dist_neighbors()
        incoming = sorted((tail, w) for _, tail, head, w in edges if head == world.rank)
        outgoing = sorted((head, w) for _, tail, head, w in edges if tail == world.rank)
        assert sorted(zip(sources, inward, strict=True)) == incoming
        assert sorted(zip(destinations, outward, strict=True)) == outgoing
        assert graph.neighbor_alltoall(outward) == inward
        twin = world.Create_dist_graph_adjacent(sources, destinations)
        assert twin.Get_dist_neighbors() == (sources, destinations, None)


@pytest.mark.mpiaio(ranks=4)
def test_a_graph_takes_both_forms_of_index():
    for index in ([2, 3, 4], [0, 2, 3, 4]):
        star = world.Create_graph(index, [1, 2, 0, 0])
        heard = star.neighbor_allgather(star.rank) if star else None
        assert heard == [[1, 2], [0], [0], None][world.rank]


@pytest.mark.mpiaio(ranks=2)
def test_bad_shapes_are_refused():
    cart = world.Create_cart([2])
    for call, arguments, error_class in (
        (world.Create_cart, ([3],), MPI.ERR_ARG),
        (world.Icreate_cart, ([2, -1],), MPI.ERR_DIMS),
        (world.Create_graph, ([1, 2], [1, 2]), MPI.ERR_RANK),
        (world.Create_graph, ([2, 1], [1, 0]), MPI.ERR_ARG),
        (world.Create_dist_graph_adjacent, ([5], []), MPI.ERR_RANK),
        (world.Create_dist_graph, ([0], [1], [1], [-1]), MPI.ERR_ARG),
        (cart.Shift, (1, 1), MPI.ERR_ARG),
        (cart.Get_cart_rank, ([2],), MPI.ERR_ARG),
        (cart.Get_coords, (2,), MPI.ERR_RANK),
        (MPI.Compute_dims, (7, [2, 0]), MPI.ERR_DIMS),
        (MPI.Compute_dims, (6, [3]), MPI.ERR_DIMS),
        (MPI.Compute_dims, (6, -1), MPI.ERR_DIMS),
        (MPI.Compute_dims, (10**30, 2), MPI.ERR_ARG),
    ):
        with pytest.raises(MPI.Exception) as caught:
            call(*arguments)
        assert caught.value == error_class
    assert world.allreduce(1) == 2


def test_dimensions_are_as_balanced_as_a_full_search_finds():
    for nodes, count in itertools.product(range(1, 400), range(1, 5)):
        divisors = [d for d in range(1, nodes + 1) if nodes % d == 0]
        grids = itertools.combinations_with_replacement(divisors, count)
        spread = min(grid[-1] - grid[0] for grid in grids if math.prod(grid) == nodes)
        dims = MPI.Compute_dims(nodes, count)
        assert math.prod(dims) == nodes
        assert dims == sorted(dims, reverse=True)
        assert dims[0] - dims[-1] == spread
    assert MPI.Compute_dims(24, [0, 2, 0]) == [4, 2, 3]
    assert MPI.Compute_dims(2_095_133_040, 4) == [221, 216, 210, 209]
