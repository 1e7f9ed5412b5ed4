"""Making communicators, groups and topologies, and asking about them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from families import MPI, Steps, case, rank, size, world

ring = [(rank - 1) % size], [(rank + 1) % size]
backwards = list(reversed(range(size)))


def halves() -> Any:
    """An intercommunicator between the even and the odd ranks."""
    half = world.Split(rank % 2)
    inter = half.Create_intercomm(0, world, 1 - rank % 2)
    half.Free()
    return inter


def waited_duplicate() -> Any:
    duplicate, request = world.Idup()
    request.Wait()
    return duplicate


backwards_group = world.group.Incl(backwards)
ring_graph = list(range(1, size + 1)), [(node + 1) % size for node in range(size)]

# Each of these gives a communicator of all ranks.
CONSTRUCTORS: dict[str, Callable[[], Any]] = {
    "Dup": world.Dup,
    "Idup": waited_duplicate,
    "Split": lambda: world.Split(3, -rank),
    "Split_type": lambda: world.Split_type(MPI.COMM_TYPE_SHARED),
    "Create": lambda: world.Create(backwards_group),
    "Create_group": lambda: world.Create_group(backwards_group),
    "cart": lambda: world.Create_cart([size, 1], [True, False]),
    "graph": lambda: world.Create_graph(*ring_graph),
    "adjacent": lambda: world.Create_dist_graph_adjacent(*ring),
    "dist_graph": lambda: world.Create_dist_graph([rank], [1], ring[1]),
}


@case(*CONSTRUCTORS)
def make(name: str) -> Steps:
    construct = CONSTRUCTORS[name]
    yield lambda: construct().Free()
    made = construct()
    assert made.allreduce(1) == size
    made.Free()


@case()
def split_and_use() -> Steps:
    mine, total = np.ones(2), np.zeros(2)

    def step() -> None:
        part = world.Split(0, -rank)
        part.Allreduce(mine, total)
        part.Bcast(total)
        part.Free()

    yield step
    assert (total == size).all()


@case()
def grid_rows() -> Steps:
    grid = world.Create_cart([1, size])
    yield lambda: grid.Sub([False, True]).Free()
    assert grid.Sub([False, True]).dims == [size]


@case()
def intercomm() -> Steps:
    half = world.Split(rank % 2)
    yield lambda: half.Create_intercomm(0, world, 1 - rank % 2).Free()
    assert half.size + halves().remote_size == size


@case()
def merge() -> Steps:
    inter = halves()
    yield lambda: inter.Merge(rank % 2 == 1).Free()
    assert inter.Merge().size == size


@case()
def grid_inquiries() -> Steps:
    grid = world.Create_cart([size, 1, 1], [True, True, False])

    def step() -> Any:
        return grid.Shift(0, 1), grid.Get_cart_rank(grid.Get_coords(rank)), grid.Get_topo()[0]

    yield step
    assert step() == ((*ring[0], *ring[1]), rank, [size, 1, 1])


@case()
def compute_dims() -> Steps:
    yield lambda: (MPI.Compute_dims(12, 2), MPI.Compute_dims(360, [0, 0, 0]))
    assert MPI.Compute_dims(12, 2) == [4, 3]


@case()
def subgroups() -> Steps:
    def step() -> int:
        whole = world.Get_group()
        parts = whole.Incl(backwards), whole.Excl([0]), whole.Range_incl([(0, size - 1, 2)])
        members = sum(part.Get_size() for part in parts)
        for group in (whole, *parts):
            group.Free()
        return members

    yield step
    assert step() == 2 * size - 1 + (size + 1) // 2


@case()
def group_algebra() -> Steps:
    whole, first = world.group, world.group.Incl([0])
    operations = MPI.Group.Union, MPI.Group.Intersection, MPI.Group.Difference

    def step() -> None:
        for operation in operations:
            operation(whole, first).Free()

    yield step
    assert [operation(whole, first).size for operation in operations] == [size, 1, size - 1]


@case()
def comparisons() -> Steps:
    whole, duplicate = world.group, world.Dup()

    def step() -> Any:
        ranks = whole.Translate_ranks(backwards, backwards_group)
        return ranks, whole.Compare(backwards_group), world.Compare(duplicate)

    yield step
    assert step() == (list(range(size)), MPI.SIMILAR, MPI.CONGRUENT)


@case()
def attributes() -> Steps:
    key = MPI.Comm.Create_keyval()

    def step() -> Any:
        world.Set_attr(key, "value")
        return world.Get_attr(key), world.Get_attr(MPI.TAG_UB)

    yield step
    assert step()[0] == "value"
    world.Delete_attr(key)


@case()
def info() -> Steps:
    def step() -> Any:
        hints = MPI.Info.Create()
        hints.Set("striping_factor", "4")
        hints["access_style"] = "read_once"
        value = hints.Get("striping_factor")
        hints.Free()
        return value

    yield step
    assert step() == "4"


@case()
def inquiries() -> Steps:
    def step() -> Any:
        kind = world.Is_inter(), world.Get_topology(), world.Get_name()
        return kind, world.size, MPI.Query_thread(), MPI.Get_processor_name()

    yield step
    assert step()[0] == (False, MPI.UNDEFINED, "MPI_COMM_WORLD")
