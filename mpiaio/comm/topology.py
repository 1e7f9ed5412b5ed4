"""The shapes that ranks can be arranged in. Nothing here communicates."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from mpiaio import errors
from mpiaio.comm.group import checked_rank
from mpiaio.constants import CART, DIST_GRAPH, GRAPH, PROC_NULL, UNWEIGHTED, WEIGHTS_EMPTY

Weights = Sequence[int] | int | None


def _of_length(values: list[Any], length: int | None, what: str) -> list[Any]:
    if length is not None and len(values) != length:
        raise ValueError(f"expected {length} {what}, got {len(values)}")
    return values


def integers(values: Iterable[int], what: str, length: int | None = None) -> list[int]:
    return _of_length([int(operator.index(value)) for value in values], length, what)


def flags(values: Iterable[object], what: str, length: int) -> list[bool]:
    return _of_length([bool(value) for value in values], length, what)


def ranks_of(
    values: Iterable[int] | None, size: int, what: str, length: int | None = None
) -> list[int]:
    """Neighbours. `PROC_NULL` may stand for one that is missing."""
    ranks = integers(() if values is None else values, f"{what}s", length)
    return [rank if rank == PROC_NULL else checked_rank(rank, size, what) for rank in ranks]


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


class Grid:
    """Ranks in row-major order."""

    kind = CART

    def __init__(self, dims: Sequence[int], periods: Sequence[bool] | bool | None) -> None:
        self.dims = integers(dims, "dimensions")
        if periods is None or isinstance(periods, bool):
            periods = [bool(periods)] * len(self.dims)
        self.periods = flags(periods, "periods", len(self.dims))
        if min(self.dims, default=1) <= 0:
            raise errors.MPIError(errors.ERR_DIMS, f"{self.dims} are not all positive")
        self.size = math.prod(self.dims)

    def coords_of(self, rank: int) -> list[int]:
        rest, coords = checked_rank(rank, self.size), []
        for extent in reversed(self.dims):
            rest, coord = divmod(rest, extent)
            coords.append(coord)
        return coords[::-1]

    def rank_at(self, coords: Sequence[int]) -> int:
        """`PROC_NULL` for a place outside the grid."""
        rank = 0
        for coord, extent, periodic in zip(coords, self.dims, self.periods, strict=True):
            if not periodic and not 0 <= coord < extent:
                return PROC_NULL
            rank = rank * extent + coord % extent
        return rank

    def shifted(self, rank: int, direction: int, steps: int) -> int:
        coords = self.coords_of(rank)
        coords[direction] += steps
        return self.rank_at(coords)

    def neighbors_of(self, rank: int) -> list[int]:
        return [self.shifted(rank, d, step) for d in range(len(self.dims)) for step in (-1, 1)]

    def slice_through(self, rank: int, kept: list[bool]) -> tuple["Grid", list[int]]:
        """The grid of the kept dimensions that holds this rank, and its ranks in this one."""
        axes = zip(self.dims, self.coords_of(rank), kept, strict=True)
        places = itertools.product(*(range(n) if keep else (own,) for n, own, keep in axes))
        dims, periods = (list(itertools.compress(x, kept)) for x in (self.dims, self.periods))
        return Grid(dims, [bool(p) for p in periods]), [self.rank_at(place) for place in places]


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
