"""The calls that arrange an intracommunicator's ranks in a topology. Ranks keep their order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mpiaio import errors
from mpiaio._binding import Operation, Request, block, finished, request_of
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import start_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm import contexts
from mpiaio.comm.constructors import new_comm
from mpiaio.comm.group import checked_rank
from mpiaio.comm.state import CommBase, CommState
from mpiaio.comm.topology import DistGraph, Graph, Grid, Weights, integers, ranks_of, weights_of
from mpiaio.constants import PROC_NULL, UNDEFINED
from mpiaio.objects.info import INFO_NULL, Info, hints_of

if TYPE_CHECKING:
    from mpiaio.comm.comm import Cartcomm, Distgraphcomm, Graphcomm

_Periods = Sequence[bool] | bool | None
_Edges = list[tuple[int, int]]  # the other end and the weight


def _weighed(ranks: list[int], weights: list[int] | None) -> _Edges:
    return list(zip(ranks, weights or [1] * len(ranks), strict=True))


class TopologyConstructors(CommBase):
    __slots__ = ()

    def _shaped_comm(self, shape: Grid | Graph, ranks: Sequence[int]) -> Operation[Any]:
        """The communicator of a shape whose nodes are these ranks of this one."""
        parent = self._state
        coll = contexts.subgroup_coll(parent.coll, [parent.coll.local[rank] for rank in ranks])
        comm = new_comm(self._class_for(False, shape.kind), coll, parent)
        if coll is not None:
            comm._state.topology = shape
            comm._state.sources = comm._state.destinations = shape.neighbors_of(coll.rank)
        return finished(comm)

    def _dist_graph_comm(
        self,
        parent: CommState,
        coll: CollectiveContext,
        edges: tuple[_Edges, _Edges],
        weighted: bool,
        hints: Any,
    ) -> "Distgraphcomm":
        comm: Distgraphcomm = new_comm(self._class_for(False, DistGraph.kind), coll, parent)
        state = comm._state
        state.sources, state.destinations = ([rank for rank, _ in side] for side in edges)
        incoming, outgoing = ([weight for _, weight in side] for side in edges)
        state.topology = DistGraph((incoming, outgoing) if weighted else None)
        state.hints = hints
        return comm

    def _map(self, shape: Grid | Graph) -> int:
        coll = self._live().coll
        if shape.size > coll.size:
            detail = f"a topology of {shape.size} nodes does not fit {coll.size} ranks"
            raise errors.MPIError(errors.ERR_ARG, detail)
        return coll.rank if coll.rank < shape.size else UNDEFINED

    def _arrange(self, shape: Grid | Graph) -> Operation[Any]:
        self._map(shape)
        return self._shaped_comm(shape, range(shape.size))

    def Cart_map(self, dims: Sequence[int], periods: _Periods = None) -> int:
        """Return the rank that `Create_cart` would give this process, or `UNDEFINED`."""
        return self._map(Grid(dims, periods))

    def Graph_map(self, index: Sequence[int], edges: Sequence[int]) -> int:
        """Return the rank that `Create_graph` would give this process, or `UNDEFINED`."""
        return self._map(Graph(index, edges))

    def Create_cart(
        self, dims: Sequence[int], periods: _Periods = None, reorder: bool = False
    ) -> "Cartcomm":
        """Arrange the first ranks in a grid, row by row. The rest get a null communicator.

        Args:
            dims: The ranks along each dimension; see `Compute_dims`.
            periods: Whether each dimension wraps round. By default none does.
            reorder: Has no effect.

        Raises:
            Exception: `ERR_DIMS` if a dimension is not positive, `ERR_ARG` if ranks are too few.
        """
        comm: Cartcomm = block(self._arrange(Grid(dims, periods)))
        return comm

    def Icreate_cart(
        self, dims: Sequence[int], periods: _Periods = None, reorder: bool = False
    ) -> "Request[Cartcomm]":
        """The nonblocking `Create_cart`."""
        return request_of(self._arrange(Grid(dims, periods)))

    def Create_graph(
        self, index: Sequence[int], edges: Sequence[int], reorder: bool = False
    ) -> "Graphcomm":
        """Arrange the first ranks in a graph that all know. The rest get a null communicator.

        Args:
            index: Where each node's neighbours end in `edges`. A leading zero is dropped.
            edges: The neighbours of all nodes, one node after another.
            reorder: Has no effect.
        """
        comm: Graphcomm = block(self._arrange(Graph(index, edges)))
        return comm

    def Icreate_graph(
        self, index: Sequence[int], edges: Sequence[int], reorder: bool = False
    ) -> "Request[Graphcomm]":
        """The nonblocking `Create_graph`."""
        return request_of(self._arrange(Graph(index, edges)))

    def _adjacent(
        self,
        ends: tuple[Sequence[int], Sequence[int]],
        weights: tuple[Weights, Weights],
        info: Info,
    ) -> "Operation[Distgraphcomm]":
        state, hints = self._live(), hints_of(info)
        sources = ranks_of(ends[0], state.coll.size, "source")
        destinations = ranks_of(ends[1], state.coll.size, "destination")
        incoming = weights_of(weights[0], len(sources))
        outgoing = weights_of(weights[1], len(destinations))
        edges = _weighed(sources, incoming), _weighed(destinations, outgoing)
        weighted = incoming is not None or outgoing is not None
        return finished(self._dist_graph_comm(state, state.coll.fork(), edges, weighted, hints))

    def Create_dist_graph_adjacent(
        self,
        sources: Sequence[int],
        destinations: Sequence[int],
        sourceweights: Weights = None,
        destweights: Weights = None,
        info: Info = INFO_NULL,
        reorder: bool = False,
    ) -> "Distgraphcomm":
        """Arrange the ranks in a directed graph, of which each names its own edges.

        Args:
            sources: The ranks with an edge to this one.
            destinations: The ranks that this one has an edge to.
            sourceweights: A weight for each source, or `None` or `UNWEIGHTED`.
            destweights: The same for the destinations.
            info: The communicator's hints.
            reorder: Has no effect.
        """
        return block(self._adjacent((sources, destinations), (sourceweights, destweights), info))

    def Icreate_dist_graph_adjacent(
        self,
        sources: Sequence[int],
        destinations: Sequence[int],
        sourceweights: Weights = None,
        destweights: Weights = None,
        info: Info = INFO_NULL,
        reorder: bool = False,
    ) -> "Request[Distgraphcomm]":
        """The nonblocking `Create_dist_graph_adjacent`."""
        weights = sourceweights, destweights
        return request_of(self._adjacent((sources, destinations), weights, info))

    def _dist_graph(
        self,
        sources: Sequence[int],
        degrees: Sequence[int],
        destinations: Sequence[int],
        weights: Weights,
        info: Info,
    ) -> "Operation[Distgraphcomm]":
        state, hints = self._live(), hints_of(info)
        size = state.coll.size
        sources = [checked_rank(source, size, "source") for source in sources]
        degrees = integers(degrees, "degrees", len(sources))
        if min(degrees, default=0) < 0:
            raise errors.MPIError(errors.ERR_ARG, f"degree {min(degrees)} is negative")
        heads = ranks_of(destinations, size, "destination", sum(degrees))
        tails = [rank for rank, degree in zip(sources, degrees, strict=True) for _ in range(degree)]
        values = weights_of(weights, len(heads))
        # For each rank: its incoming edges, its outgoing edges, and whether they have weights.
        news: list[Any] = [([], [], values is not None) for _ in range(size)]
        for tail, (head, weight) in zip(tails, _weighed(heads, values), strict=True):
            news[tail][1].append((head, weight))
            if head != PROC_NULL:
                news[head][0].append((tail, weight))

        async def steps(private: CollectiveContext) -> "Distgraphcomm":
            coll = private.fork()
            parts = await inner.alltoall(private, news)
            incoming, outgoing = ([edge for part in parts for edge in part[i]] for i in (0, 1))
            weighted = any(part[2] for part in parts)
            return self._dist_graph_comm(state, coll, (incoming, outgoing), weighted, hints)

        return start_collective(state.coll, steps)

    def Create_dist_graph(
        self,
        sources: Sequence[int],
        degrees: Sequence[int],
        destinations: Sequence[int],
        weights: Weights = None,
        info: Info = INFO_NULL,
        reorder: bool = False,
    ) -> "Distgraphcomm":
        """Arrange the ranks in a directed graph, of which any rank may name any edge.

        Args:
            sources: The ranks whose outgoing edges this rank names.
            degrees: How many it names for each.
            destinations: Where those edges lead, one source after another.
            weights: A weight for each edge, or `None` or `UNWEIGHTED`.
            info: The communicator's hints.
            reorder: Has no effect.
        """
        return block(self._dist_graph(sources, degrees, destinations, weights, info))

    def Icreate_dist_graph(
        self,
        sources: Sequence[int],
        degrees: Sequence[int],
        destinations: Sequence[int],
        weights: Weights = None,
        info: Info = INFO_NULL,
        reorder: bool = False,
    ) -> "Request[Distgraphcomm]":
        """The nonblocking `Create_dist_graph`."""
        return request_of(self._dist_graph(sources, degrees, destinations, weights, info))
