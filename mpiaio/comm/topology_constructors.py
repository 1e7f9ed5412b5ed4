"""The calls that arrange an intracommunicator's ranks in a topology. Ranks keep their order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mpiaio import errors
from mpiaio._binding import Grid, Operation, block, checked_rank
from mpiaio.collectives import inner
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.membership import Members
from mpiaio.comm import contexts
from mpiaio.comm.constructors import new_comm
from mpiaio.comm.state import CommBase, CommState
from mpiaio.comm.topology import DistGraph, Graph, Weights, grid_of, integers, ranks_of, weights_of
from mpiaio.constants import PROC_NULL, UNDEFINED
from mpiaio.engine.context_ids import derive_id, next_serial
from mpiaio.objects.info import INFO_NULL, InfoLike, hints_of
from mpiaio.requests.handle_request import HandleRequest

if TYPE_CHECKING:
    from mpiaio.comm.comm import Cartcomm, Distgraphcomm, Graphcomm

_Periods = Sequence[bool] | bool | None
# What `Create_dist_graph` sends to each rank: a serial number, whether edges have weights, and the
# other end and the weight of each of that rank's incoming edges and of its outgoing ones.
_Edges = tuple[int, bool, list[int], list[int]]


def _or_ones(weights: list[int] | None, degree: int) -> list[int]:
    return [1] * degree if weights is None else weights


class TopologyConstructors(CommBase):
    __slots__ = ()

    def _shaped_comm(self, shape: Grid | Graph, members: Members, blocking: bool) -> Operation[Any]:
        """The communicator of a shape whose nodes are these members of this one."""
        parent = self._state
        if blocking:
            contexts.synchronize(parent.coll)
        coll = contexts.subgroup_coll(parent.coll, members)
        comm = new_comm(self._class_for(False, shape.kind), coll, parent)
        if coll is not None:
            state = comm._state
            state.topology = shape
            state.sources = state.destinations = shape.neighbors_of(coll.rank)
        return contexts.confirmed(parent.coll, comm)

    def _dist_graph_comm(
        self,
        parent: CommState,
        coll: CollectiveContext,
        ends: tuple[list[int], list[int]],
        weights: tuple[list[int], list[int]] | None,
        hints: dict[str, str],
    ) -> "Distgraphcomm":
        comm: Distgraphcomm = new_comm(self._class_for(False, DistGraph.kind), coll, parent)
        state = comm._state
        state.sources, state.destinations = ends
        state.topology, state.hints = DistGraph(weights), hints
        return comm

    def _map(self, shape: Grid | Graph) -> int:
        coll = self._live().coll
        if shape.size > coll.size:
            detail = f"a topology of {shape.size} nodes does not fit {coll.size} ranks"
            raise errors.MPIError(errors.ERR_ARG, detail)
        return coll.rank if coll.rank < shape.size else UNDEFINED

    def _arrange(self, shape: Grid | Graph, blocking: bool = False) -> Operation[Any]:
        self._map(shape)
        return self._shaped_comm(shape, self._state.coll.local[: shape.size], blocking)

    def Cart_map(self, dims: Sequence[int], periods: _Periods = None) -> int:
        """Return the rank that `Create_cart` would give this process, or `UNDEFINED`."""
        return self._map(grid_of(dims, periods))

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
        comm: Cartcomm = block(self._arrange(grid_of(dims, periods), blocking=True))
        return comm

    def Icreate_cart(
        self, dims: Sequence[int], periods: _Periods = None, reorder: bool = False
    ) -> "HandleRequest[Cartcomm]":
        """The nonblocking `Create_cart`."""
        return HandleRequest._of(self._arrange(grid_of(dims, periods)))

    def Create_graph(
        self, index: Sequence[int], edges: Sequence[int], reorder: bool = False
    ) -> "Graphcomm":
        """Arrange the first ranks in a graph that all know. The rest get a null communicator.

        Args:
            index: Where each node's neighbours end in `edges`. A leading zero is dropped.
            edges: The neighbours of all nodes, one node after another.
            reorder: Has no effect.
        """
        comm: Graphcomm = block(self._arrange(Graph(index, edges), blocking=True))
        return comm

    def Icreate_graph(
        self, index: Sequence[int], edges: Sequence[int], reorder: bool = False
    ) -> "HandleRequest[Graphcomm]":
        """The nonblocking `Create_graph`."""
        return HandleRequest._of(self._arrange(Graph(index, edges)))

    def _adjacent(
        self,
        ends: tuple[Sequence[int], Sequence[int]],
        weights: tuple[Weights, Weights],
        info: InfoLike,
        blocking: bool = False,
    ) -> "Operation[Distgraphcomm]":
        state, hints = self._live(), hints_of(info)
        sources = ranks_of(ends[0], state.coll.size, "source")
        destinations = ranks_of(ends[1], state.coll.size, "destination")
        incoming = weights_of(weights[0], len(sources))
        outgoing = weights_of(weights[1], len(destinations))
        both = None
        if incoming is not None or outgoing is not None:
            both = _or_ones(incoming, len(sources)), _or_ones(outgoing, len(destinations))
        if blocking:
            contexts.synchronize(state.coll)
        coll = state.coll.duplicate()
        comm = self._dist_graph_comm(state, coll, (sources, destinations), both, hints)
        return contexts.confirmed(state.coll, comm)

    def Create_dist_graph_adjacent(
        self,
        sources: Sequence[int],
        destinations: Sequence[int],
        sourceweights: Weights = None,
        destweights: Weights = None,
        info: InfoLike = INFO_NULL,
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
        weights = sourceweights, destweights
        return block(self._adjacent((sources, destinations), weights, info, blocking=True))

    def Icreate_dist_graph_adjacent(
        self,
        sources: Sequence[int],
        destinations: Sequence[int],
        sourceweights: Weights = None,
        destweights: Weights = None,
        info: InfoLike = INFO_NULL,
        reorder: bool = False,
    ) -> "HandleRequest[Distgraphcomm]":
        """The nonblocking `Create_dist_graph_adjacent`."""
        weights = sourceweights, destweights
        return HandleRequest._of(self._adjacent((sources, destinations), weights, info))

    def _dist_graph(
        self,
        sources: Sequence[int],
        degrees: Sequence[int],
        destinations: Sequence[int],
        weights: Weights,
        info: InfoLike,
    ) -> "Operation[Distgraphcomm]":
        state, hints = self._live(), hints_of(info)
        parent = state.coll
        size = parent.size
        sources = [checked_rank(source, size, "source") for source in sources]
        degrees = integers(degrees, "degrees", len(sources))
        if degrees and min(degrees) < 0:
            raise errors.MPIError(errors.ERR_ARG, f"degree {min(degrees)} is negative")
        heads = ranks_of(destinations, size, "destination", sum(degrees))
        tails = [rank for rank, degree in zip(sources, degrees, strict=True) for _ in range(degree)]
        values = weights_of(weights, len(heads))
        serial, has_weights = next_serial(), values is not None
        edges: list[_Edges] = [(serial, has_weights, [], []) for _ in range(size)]
        for tail, head, weight in zip(tails, heads, _or_ones(values, len(heads)), strict=True):
            edges[tail][3].extend((head, weight))
            if head != PROC_NULL:
                edges[head][2].extend((tail, weight))

        def finish(parts: list[_Edges]) -> "Distgraphcomm":
            weighted, incoming, outgoing = False, [], []
            for _, weighs, inward, outward in parts:
                weighted |= weighs
                incoming += inward
                outgoing += outward
            coll = CollectiveContext(derive_id(parent.id, "graph", parts[0][0]), parent.membership)
            both = (incoming[1::2], outgoing[1::2]) if weighted else None
            return self._dist_graph_comm(state, coll, (incoming[::2], outgoing[::2]), both, hints)

        operation: Operation[Any] = inner.alltoall(parent, edges)
        inner.finish_with(operation, finish)
        return operation

    def Create_dist_graph(
        self,
        sources: Sequence[int],
        degrees: Sequence[int],
        destinations: Sequence[int],
        weights: Weights = None,
        info: InfoLike = INFO_NULL,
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
        info: InfoLike = INFO_NULL,
        reorder: bool = False,
    ) -> "HandleRequest[Distgraphcomm]":
        """The nonblocking `Create_dist_graph`."""
        return HandleRequest._of(self._dist_graph(sources, degrees, destinations, weights, info))
