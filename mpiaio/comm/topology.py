"""The shapes that ranks can be arranged in. Nothing here communicates."""

import operator
from collections.abc import Iterable, Sequence

from mpiaio import errors
from mpiaio._binding import Grid, checked_rank
from mpiaio.constants import DIST_GRAPH, GRAPH, PROC_NULL, UNWEIGHTED, WEIGHTS_EMPTY

Weights = Sequence[int] | int | None


def integers(values: Iterable[int], what: str, length: int | None = None) -> list[int]:
    numbers = list(map(operator.index, values))
    if length is not None and len(numbers) != length:
        raise ValueError(f"expected {length} {what}, got {len(numbers)}")
    return numbers


def flags(values: Iterable[object], what: str, length: int) -> list[int]:
    """Each is 0 or 1."""
    return integers(map(operator.truth, values), what, length)


def ranks_of(
    values: Iterable[int] | None, size: int, what: str, length: int | None = None
) -> list[int]:
    """Neighbours. `PROC_NULL` may stand for one that is missing."""
    ranks = integers(() if values is None else values, f"{what}s", length)
    for rank in ranks:
        if rank != PROC_NULL:
            checked_rank(rank, size, what)
    return ranks


def weights_of(weights: Weights, degree: int) -> list[int] | None:
    """None for an unweighted graph."""
    if weights is None:
        return None
    if isinstance(weights, int):
        if weights not in (UNWEIGHTED, WEIGHTS_EMPTY):
            raise TypeError(f"weights must be a sequence, not {weights}")
        return None if weights == UNWEIGHTED else integers((), "weights", degree)
    values = integers(weights, "weights", degree)
    if min(values, default=0) < 0:
        raise errors.MPIError(errors.ERR_ARG, f"weight {min(values)} is negative")
    return values


def grid_of(dims: Sequence[int], periods: Sequence[bool] | bool | None) -> Grid:
    dims = integers(dims, "dimensions")
    if periods is None or isinstance(periods, bool):
        periods = [bool(periods)] * len(dims)
    wrapping = flags(periods, "periods", len(dims))
    if dims and min(dims) <= 0:
        raise errors.MPIError(errors.ERR_DIMS, f"{dims} are not all positive")
    return Grid(dims, wrapping)


class Graph:
    """A graph that every rank knows in full."""

    kind = GRAPH

    def __init__(self, index: Sequence[int], edges: Sequence[int]) -> None:
        self.index, self.edges = integers(index, "indices"), integers(edges, "edges")
        # As in mpi4py, a leading zero marks the row pointers of a compressed sparse matrix.
        if self.index[:1] == [0]:
            del self.index[0]
        self.size = len(self.index)
        self._starts = [0, *self.index]
        if self._starts != sorted(self._starts) or self._starts[-1] != len(self.edges):
            detail = f"the index must rise to {len(self.edges)}, the number of edges"
            raise errors.MPIError(errors.ERR_ARG, detail)
        for node in self.edges:
            checked_rank(node, self.size, "node")

    def neighbors_of(self, rank: int) -> list[int]:
        rank = checked_rank(rank, self.size)
        return self.edges[self._starts[rank] : self._starts[rank + 1]]


class DistGraph:
    """The weights of one rank's own edges, incoming and outgoing; None if there are none."""

    kind = DIST_GRAPH

    def __init__(self, weights: tuple[list[int], list[int]] | None) -> None:
        self.weights = weights
