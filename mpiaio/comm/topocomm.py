"""Communicators whose ranks have neighbours."""

import operator
from collections.abc import Sequence
from typing import TypeVar

from mpiaio import errors
from mpiaio.comm.collective_neighbors import NeighborCollectives
from mpiaio.comm.intracomm import Intracomm
from mpiaio.comm.topology import DistGraph, Graph, Grid, flags, integers
from mpiaio.comm.topology_constructors import shaped_comm
from mpiaio.constants import PROC_NULL
from mpiaio.engine.operation import Operation
from mpiaio.engine.progress import block
from mpiaio.requests.request import Request, request_of

_Shape = TypeVar("_Shape", Grid, Graph, DistGraph)


class Topocomm(Intracomm, NeighborCollectives):
    """A communicator with a topology."""

    __slots__ = ()

    def _shape(self, wanted: type[_Shape]) -> _Shape:
        shape = self._live().topology
        if not isinstance(shape, wanted):
            raise errors.MPIError(errors.ERR_TOPOLOGY, f"it is not a {wanted.class_name}")
        return shape

    @property
    def inedges(self) -> list[int]:
        """The ranks that a neighbourhood collective receives from, in the order of its blocks."""
        return list(self._around().sources)

    @property
    def outedges(self) -> list[int]:
        """The ranks that a neighbourhood collective sends to, in the order of its blocks."""
        return list(self._around().destinations)

    @property
    def inoutedges(self) -> tuple[list[int], list[int]]:
        """`inedges` and `outedges`."""
        return self.inedges, self.outedges

    @property
    def indegree(self) -> int:
        """The number of `inedges`."""
        return len(self.inedges)

    @property
    def outdegree(self) -> int:
        """The number of `outedges`."""
        return len(self.outedges)

    @property
    def degrees(self) -> tuple[int, int]:
        """`indegree` and `outdegree`."""
        return self.indegree, self.outdegree


class Cartcomm(Topocomm):
    """A communicator whose ranks form a grid."""

    __slots__ = ()

    @property
    def dims(self) -> list[int]:
        """The ranks along each dimension."""
        return list(self._shape(Grid).dims)

    @property
    def periods(self) -> list[int]:
        """For each dimension, 1 if it wraps round, else 0."""
        return [int(periodic) for periodic in self._shape(Grid).periods]

    @property
    def coords(self) -> list[int]:
        """This rank's coordinates."""
        return self._shape(Grid).coords_of(self.rank)

    @property
    def topo(self) -> tuple[list[int], list[int], list[int]]:
        """`dims`, `periods` and `coords`."""
        return self.dims, self.periods, self.coords

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.dims)

    dim = ndim

    def Get_dim(self) -> int:
        """Return `ndim`."""
        return self.ndim

    def Get_topo(self) -> tuple[list[int], list[int], list[int]]:
        """Return `topo`."""
        return self.topo

    def Get_coords(self, rank: int) -> list[int]:
        """Return a rank's coordinates."""
        return self._shape(Grid).coords_of(rank)

    def Get_cart_rank(self, coords: Sequence[int]) -> int:
        """Return the rank at these coordinates, which wrap round in periodic dimensions.

        Raises:
            Exception: `ERR_ARG` if they are outside the grid.
        """
        grid = self._shape(Grid)
        coords = integers(coords, "coordinates", len(grid.dims))
        rank = grid.rank_at(coords)
        if rank == PROC_NULL:
            raise errors.MPIError(errors.ERR_ARG, f"{coords} is outside a grid of {grid.dims}")
        return rank

    def Shift(self, direction: int, disp: int) -> tuple[int, int]:
        """Return the source and the destination for a shift by `disp` along a dimension.

        Either is `PROC_NULL` past an edge that does not wrap round.
        """
        grid, disp = self._shape(Grid), operator.index(disp)
        if not 0 <= direction < len(grid.dims):
            detail = f"there is no direction {direction} in {len(grid.dims)} dimensions"
            raise errors.MPIError(errors.ERR_ARG, detail)
        return grid.shifted(self.rank, direction, -disp), grid.shifted(self.rank, direction, disp)

    def _sub(self, remain_dims: Sequence[bool]) -> "Operation[Cartcomm]":
        grid = self._shape(Grid)
        kept = flags(remain_dims, "flags", len(grid.dims))
        return shaped_comm(self._state, *grid.slice_through(self.rank, kept))

    def Sub(self, remain_dims: Sequence[bool]) -> "Cartcomm":
        """Cut the grid into slices that keep the flagged dimensions, and return this rank's."""
        return block(self._sub(remain_dims))

    def Isub(self, remain_dims: Sequence[bool]) -> "Request[Cartcomm]":
        """The nonblocking `Sub`."""
        return request_of(self._sub(remain_dims))


class Graphcomm(Topocomm):
    """A communicator whose ranks form a graph that each knows in full."""

    __slots__ = ()

    @property
    def index(self) -> list[int]:
        """Where each node's neighbours end in `edges`."""
        return list(self._shape(Graph).index)

    @property
    def edges(self) -> list[int]:
        """The neighbours of all nodes, one node after another."""
        return list(self._shape(Graph).edges)

    @property
    def topo(self) -> tuple[list[int], list[int]]:
        """`index` and `edges`."""
        return self.index, self.edges

    @property
    def nnodes(self) -> int:
        """The number of nodes."""
        return self._shape(Graph).size

    @property
    def nedges(self) -> int:
        """The number of `edges`."""
        return len(self._shape(Graph).edges)

    @property
    def dims(self) -> tuple[int, int]:
        """`nnodes` and `nedges`."""
        return self.nnodes, self.nedges

    @property
    def neighbors(self) -> list[int]:
        """This rank's neighbours."""
        return self._shape(Graph).neighbors_of(self.rank)

    @property
    def nneighbors(self) -> int:
        """The number of `neighbors`."""
        return len(self.neighbors)

    def Get_dims(self) -> tuple[int, int]:
        """Return `dims`."""
        return self.dims

    def Get_topo(self) -> tuple[list[int], list[int]]:
        """Return `topo`."""
        return self.topo

    def Get_neighbors(self, rank: int) -> list[int]:
        """Return a rank's neighbours."""
        return self._shape(Graph).neighbors_of(rank)

    def Get_neighbors_count(self, rank: int) -> int:
        """Return the number of a rank's neighbours."""
        return len(self._shape(Graph).neighbors_of(rank))


class Distgraphcomm(Topocomm):
    """A communicator whose ranks form a directed graph, of which each knows its own edges."""

    __slots__ = ()

    def Get_dist_neighbors_count(self) -> tuple[int, int, bool]:
        """Return `indegree`, `outdegree`, and whether edges have weights."""
        return *self.degrees, self._shape(DistGraph).weights is not None

    def Get_dist_neighbors(self) -> tuple[list[int], list[int], tuple[list[int], list[int]] | None]:
        """Return `inedges`, `outedges`, and the weights of both or `None`."""
        weights = self._shape(DistGraph).weights
        return *self.inoutedges, None if weights is None else (weights[0][:], weights[1][:])
