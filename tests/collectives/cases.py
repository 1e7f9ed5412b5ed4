"""Communicators and data for the tests of collectives."""

import os
from functools import cache
from unittest import mock

import numpy as np

from mpiaio import MPI
from mpiaio.collectives import selection

SIZES = (1, 2, 3, 5, 8)
COUNTS = (0, 1, 37, 33_001)  # the last is two segments, and far past the eager limit
PRIME = 1009


def communicators(sizes=SIZES):
    """A new communicator of each size that includes this rank."""
    world = MPI.COMM_WORLD
    for size in sizes:
        comm = world.Split(0 if world.rank < size else MPI.UNDEFINED, world.rank)
        if comm:
            yield comm
            comm.Free()


def forcing(collective, sizes=SIZES):
    """Each communicator, with each of a collective's algorithms forced in turn."""
    for algorithm in selection.algorithms_of(collective):
        with mock.patch.dict(os.environ, {selection.SETTING: f"{collective}={algorithm}"}):
            yield from communicators(sizes)


def roots(comm):
    return sorted({0, comm.size // 2, comm.size - 1})


def data(rank, count):
    """What a rank contributes. Every rank can work it out."""
    return (np.arange(count, dtype="i8") * (2 * rank + 3) + 7 * rank + 1) % PRIME


def blank(count):
    return np.full(count, -1, "i8")


def compose(first, second):
    """Composes maps x -> ax + b, each coded as a * PRIME + b. Associative, not commutative."""
    (a, b), (c, d) = np.divmod(first, PRIME), np.divmod(second, PRIME)
    return a * c % PRIME * PRIME + (b * c + d) % PRIME


def _compose_buffers(left, right, datatype):
    right = np.frombuffer(right, "i8")
    right[:] = compose(np.frombuffer(left, "i8"), right)


def operand(rank, count):
    return data(rank, count) + PRIME * (rank + 2)


def operations():
    """Each MPI operation with its NumPy equivalent."""
    return (MPI.SUM, np.add), (MPI.Op.Create(_compose_buffers, commute=False), compose)


def folded(function, ranks, count):
    return _folded(function, tuple(ranks), count)


@cache
def _folded(function, ranks, count):
    total = operand(ranks[0], count)
    for rank in ranks[1:]:
        total = function(total, operand(rank, count))
    return total


def same(actual, expected):
    assert np.array_equal(actual, expected), f"{actual} is not {expected}"
