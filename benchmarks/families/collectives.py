"""Collectives: of a few numbers and of many, of uneven blocks, among neighbours, and of objects."""

import itertools
from typing import Any

import numpy as np

from families import MPI, Steps, case, rank, size, world

SETTINGS = {"step": 7, "rate": 0.25, "name": "trial"}


def _plain(name: str, count: int) -> Steps:
    sent = count * size if name in ("Scatter", "Alltoall", "Reduce_scatter_block") else count
    received = count * size if name in ("Gather", "Allgather", "Alltoall") else count
    outgoing, incoming, call = np.ones(sent), np.zeros(received), getattr(world, name)
    yield lambda: call(outgoing, incoming)
    assert incoming.all() or rank != (size - 1 if name == "Exscan" else 0)


_PLAIN = "Reduce Allreduce Scan Exscan Reduce_scatter_block Gather Scatter Allgather Alltoall"


@case(*_PLAIN.split())
def small(name: str) -> Steps:
    return _plain(name, 4)


@case("Reduce", "Allreduce", "Reduce_scatter_block", "Gather", "Allgather", "Alltoall")
def medium(name: str) -> Steps:
    return _plain(name, 4096)


@case("Barrier", "Ibarrier")
def barrier(name: str) -> Steps:
    yield world.Barrier if name == "Barrier" else lambda: world.Ibarrier().Wait()


@case("Bcast", "Ibcast")
def broadcast(name: str) -> Steps:
    data, call = np.full(4, float(rank == 0)), getattr(world, name)
    yield lambda: (request := call([data, MPI.DOUBLE], root=0)) and request.Wait()
    assert data.all()


@case("Allreduce", "Allgather", "Alltoall")
def in_place(name: str) -> Steps:
    data, call = np.ones(4 * size), getattr(world, name)
    arguments = (MPI.IN_PLACE, data, MPI.MAX) if name == "Allreduce" else (MPI.IN_PLACE, data)
    yield lambda: call(*arguments)
    assert data.all()


@case("Gather", "Allgather", "Alltoall")
def counted(name: str) -> Steps:
    outgoing, incoming, call = (
        np.ones((size, 4), "i"),
        np.zeros((size, 4), "i"),
        getattr(world, name),
    )
    yield lambda: call([outgoing, 4, MPI.INT], [incoming, 4, MPI.INT])
    assert incoming.all() or rank


@case()
def mixed_calls() -> Steps:
    """An iterative solver's step, in which no call is like the one before."""
    dot, flag, norm, steps = np.zeros(2), np.ones(1, "?"), np.ones(1, "f"), np.ones(1, "i")

    def step() -> None:
        world.Allreduce(MPI.IN_PLACE, dot)
        world.Allreduce(MPI.IN_PLACE, flag, MPI.LAND)
        world.Allreduce(MPI.IN_PLACE, norm, MPI.MAX)
        world.Bcast(steps)

    yield step
    assert flag[0] and norm[0] == 1


@case()
def user_operation() -> Steps:
    def add(left: Any, right: Any, datatype: Any) -> None:
        np.frombuffer(right)[:] += np.frombuffer(left)

    operation, mine, total = MPI.Op.Create(add, commute=True), np.ones(4), np.zeros(4)
    yield lambda: world.Allreduce(mine, total, operation)
    operation.Free()
    assert total[0] == size


@case("lists", "arrays", "no_displacements", "no_datatype", "scalar")
def uneven_form(name: str) -> Steps:
    counts = [4] * size if name == "scalar" else [4 + each for each in range(size)]
    starts = list(itertools.accumulate(counts[:-1], initial=0))
    mine, everyone = np.ones(counts[rank]), np.zeros(sum(counts))
    blocks = {
        "lists": [everyone, counts, starts, MPI.DOUBLE],
        "arrays": [everyone, np.array(counts), np.array(starts), MPI.DOUBLE],
        "no_displacements": [everyone, counts, MPI.DOUBLE],
        "no_datatype": (everyone, (counts, starts)),
        "scalar": [everyone, 4],
    }[name]
    yield lambda: world.Allgatherv(mine, blocks)
    assert everyone.all()


@case("Gatherv", "Scatterv", "Reduce_scatter")
def uneven(name: str) -> Steps:
    counts = [4 + each for each in range(size)]
    mine, everyone = np.ones(counts[rank]), np.ones(sum(counts))
    (everyone if name == "Gatherv" else mine)[:] = 0
    call, arguments = (
        getattr(world, name),
        {
            "Gatherv": (mine, [everyone, counts]),
            "Scatterv": ([everyone, counts], mine),
            "Reduce_scatter": (everyone, mine, counts),
        }[name],
    )
    yield lambda: call(*arguments)
    assert mine.all() and (everyone.all() or rank)


@case("Alltoallv", "Alltoallw")
def exchange(name: str) -> Steps:
    outgoing, incoming, counts = np.ones(4 * size), np.zeros(4 * size), [4] * size
    if name == "Alltoallv":
        layout = counts, range(0, 4 * size, 4), MPI.DOUBLE
    else:
        layout = counts, range(0, 32 * size, 32), [MPI.DOUBLE] * size
    call = getattr(world, name)
    yield lambda: call([outgoing, *layout], [incoming, *layout])
    assert incoming.all()


@case("allgather", "alltoall", "alltoallv", "objects")
def neighbors(name: str) -> Steps:
    ring = world.Create_cart([size], periods=[True])
    outgoing, incoming = np.ones((2, 16)), np.zeros((2, 16))
    yield {
        "allgather": lambda: ring.Neighbor_allgather(outgoing[0], incoming),
        "alltoall": lambda: ring.Neighbor_alltoall(outgoing, incoming),
        "alltoallv": lambda: ring.Neighbor_alltoallv([outgoing, [16, 16]], [incoming, [16, 16]]),
        "objects": lambda: ring.neighbor_allgather(SETTINGS),
    }[name]
    assert incoming.all() or ring.neighbor_allgather(SETTINGS) == [SETTINGS] * 2
    ring.Free()


@case()
def persistent() -> Steps:
    total = np.zeros(4)
    request = world.Allreduce_init(np.ones(4), total)
    yield lambda: (request.Start(), request.Wait())
    request.Free()
    assert total[0] == size


@case("bcast", "gather", "scatter", "allgather", "alltoall")
def objects(name: str) -> Steps:
    value = [SETTINGS] * size if name in ("scatter", "alltoall") else SETTINGS
    call = getattr(world, name)
    yield lambda: call(value)
    assert call(value) in (SETTINGS, [SETTINGS] * size) or rank


@case("reduce", "allreduce", "scan")
def object_reductions(name: str) -> Steps:
    call = getattr(world, name)
    yield lambda: call(1)
    assert call(1) == (1 if name == "scan" else size) or rank
