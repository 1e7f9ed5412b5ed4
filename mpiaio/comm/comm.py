"""The communicator classes, with their inquiries, and the predefined communicators.

The classes are in one module because each makes instances of the others. Their larger families of
calls are base classes, which reach them through `CommBase._class_for`.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Final, NoReturn, Self, TypeVar, cast

from mpiaio import errors
from mpiaio._binding import Grid, GroupState, Operation, block, compare_members
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.membership import membership_of
from mpiaio.comm.collective_movement import MovementCollectives
from mpiaio.comm.collective_neighbors import NeighborCollectives
from mpiaio.comm.collective_objects import ObjectCollectives
from mpiaio.comm.collective_reductions import ReductionCollectives, ScanCollectives
from mpiaio.comm.constructors import CommConstructors, IntercommConstructors, IntracommConstructors
from mpiaio.comm.dynamic.methods import (
    CommDynamicProcesses,
    IntracommDynamicProcesses,
    make_parent_comm,
)
from mpiaio.comm.dynamic.spawned_job import SpawnedJob
from mpiaio.comm.fault_tolerance import FaultTolerance
from mpiaio.comm.group import Group
from mpiaio.comm.messages import PointToPoint
from mpiaio.comm.state import NULL_COLL, CommState
from mpiaio.comm.topology import DistGraph, Graph, flags
from mpiaio.comm.topology_constructors import TopologyConstructors
from mpiaio.constants import (
    ANY_SOURCE,
    APPNUM,
    CART,
    CONGRUENT,
    DIST_GRAPH,
    GRAPH,
    HOST,
    IDENT,
    IO,
    LARGEST_TAG,
    LASTUSEDCODE,
    PROC_NULL,
    TAG_UB,
    UNDEFINED,
    UNEQUAL,
    UNIVERSE_SIZE,
    WTIME_IS_GLOBAL,
)
from mpiaio.engine.context_ids import derive_id
from mpiaio.objects.errhandler import first_handler
from mpiaio.objects.error_codes import last_used_class
from mpiaio.requests.handle_request import HandleRequest
from mpiaio.runtime import process

_Shape = TypeVar("_Shape", Grid, Graph, DistGraph)

# The predefined attributes of every communicator. `open_predefined` adds those of the job.
_job_attributes: dict[int, object] = {
    TAG_UB: LARGEST_TAG,
    HOST: PROC_NULL,
    IO: ANY_SOURCE,
    WTIME_IS_GLOBAL: False,
    LASTUSEDCODE: last_used_class,
}


class Comm(
    PointToPoint,
    MovementCollectives,
    ReductionCollectives,
    ObjectCollectives,
    CommConstructors,
    CommDynamicProcesses,
    FaultTolerance,
):
    """A group of ranks, and a space for their messages. `with` and `async with` free it.

    `async with` disconnects one that is from `Spawn`, `Get_parent`, `Accept`, `Connect` or `Join`.
    `Comm(comm)` is another handle for the same communicator, which is how a subclass adopts one.
    """

    __slots__ = ()

    def __new__(cls, comm: "Comm | None" = None) -> Self:
        self = super().__new__(cls, comm)
        if self._state.coll is not NULL_COLL:
            actual = _class_of(self._state)
            wanted = next(base for base in cls.__mro__ if base.__module__.endswith(".MPI"))
            if not issubclass(actual, wanted):
                raise TypeError(f"expected MPI.{wanted.__name__}, got {actual.__name__}")
        return self

    @staticmethod
    def _class_for(inter: bool, topology: int = UNDEFINED) -> Any:
        return Intercomm if inter else _INTRACOMM_CLASSES[topology]

    @classmethod
    def _from_identity(cls, identity: Any) -> Self:
        actual = Comm if identity.coll is NULL_COLL else _class_of(identity)
        return cast(Self, actual._wrap(identity))

    def _predefined_attributes(self) -> Mapping[int, Any]:
        return _job_attributes

    @property
    def rank(self) -> int:
        """This process's rank in the (local) group."""
        return self._state.membership.rank

    @property
    def size(self) -> int:
        """The number of ranks in the (local) group."""
        return self._state.membership.size

    @property
    def group(self) -> Group:
        """The (local) group."""
        return Group._wrap(GroupState(self._state.membership.local, self._state.session))

    @property
    def is_inter(self) -> bool:
        """Whether it joins two groups."""
        return self._state.membership.remote is not None

    @property
    def is_intra(self) -> bool:
        """Whether it has one group."""
        return self._state.membership.remote is None

    def _topology_kind(self) -> int:
        topology = self._live().topology
        kind: int = UNDEFINED if topology is None else topology.kind
        return kind

    @property
    def topology(self) -> int:
        """`CART`, `GRAPH`, `DIST_GRAPH` or `UNDEFINED`."""
        return self._topology_kind()

    @property
    def is_topo(self) -> bool:
        """Whether it has a topology."""
        return self._live().topology is not None

    def Get_rank(self) -> int:
        """Return `rank`."""
        return self._state.membership.rank

    def Get_size(self) -> int:
        """Return `size`."""
        return self._state.membership.size

    def Get_group(self) -> Group:
        """Return `group`."""
        return Group._wrap(GroupState(self._state.membership.local, self._state.session))

    def Is_inter(self) -> bool:
        """Return `is_inter`."""
        return self._state.membership.remote is not None

    def Is_intra(self) -> bool:
        """Return `is_intra`."""
        return self._state.membership.remote is None

    def Get_topology(self) -> int:
        """Return `topology`."""
        return self._topology_kind()

    def Compare(self, comm: "Comm") -> int:
        """Compare with another communicator.

        Returns:
            `IDENT` for the same one, `CONGRUENT` for the same ranks, `SIMILAR` for the same
            processes in another order, else `UNEQUAL`.
        """
        first, second = self._live().coll, self._state_of(comm).coll
        if first is second:
            return IDENT
        if (first.remote is None) != (second.remote is None):
            return UNEQUAL
        if first.membership is second.membership:
            return CONGRUENT
        local = compare_members(first.local, second.local)
        return max(CONGRUENT, local, compare_members(first.remote or (), second.remote or ()))

    def _dispose(self) -> None:
        if self._state.coll is NULL_COLL:  # another handle has freed it
            self._make_null()
        else:
            self.Free()

    def Free(self) -> None:
        """Free the communicator, at once. Operations that have begun on it still complete.

        Raises:
            Exception: `ERR_COMM` if it is null or predefined.
        """
        self._free()

    def Abort(self, errorcode: int = 0) -> NoReturn:
        """End every rank of this job at once.

        The job's status is the low eight bits of the error code, or 1 if those are 0.
        """
        process.abort(operator.index(errorcode))


class Intracomm(
    Comm, ScanCollectives, IntracommConstructors, TopologyConstructors, IntracommDynamicProcesses
):
    """A communicator within one group."""

    __slots__ = ()


class Intercomm(Comm, IntercommConstructors):
    """A communicator between two groups. Ranks in its calls are those of the remote group."""

    __slots__ = ("_job",)  # in the handle, since the job is still wanted after `Disconnect`
    _job: SpawnedJob

    @property
    def job(self) -> SpawnedJob:
        """The children, if `Spawn` returned this object. It stays valid after `Disconnect`."""
        if not hasattr(self, "_job"):
            raise errors.MPIError(errors.ERR_COMM, "only what Spawn has returned has a job")
        return self._job

    @property
    def remote_group(self) -> Group:
        """The other side's group."""
        return Group._of(self._remote(), self._state.session)

    @property
    def remote_size(self) -> int:
        """The number of ranks on the other side."""
        return len(self._remote())

    def Get_remote_group(self) -> Group:
        """Return `remote_group`."""
        return self.remote_group

    def Get_remote_size(self) -> int:
        """Return `remote_size`."""
        return len(self._remote())


class Topocomm(Intracomm, NeighborCollectives):
    """A communicator with a topology."""

    __slots__ = ()

    def _shape(self, wanted: type[_Shape]) -> _Shape:
        shape = self._live().topology
        if type(shape) is not wanted:
            detail = f"it is not a {_INTRACOMM_CLASSES[wanted.kind].__name__}"
            raise errors.MPIError(errors.ERR_TOPOLOGY, detail)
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
        return list(self._shape(Grid).periods)

    @property
    def coords(self) -> list[int]:
        """This rank's coordinates."""
        return self._shape(Grid).coords_of(self._state.membership.rank)

    def _topo(self) -> tuple[list[int], list[int], list[int]]:
        grid = self._shape(Grid)
        return grid.dims[:], grid.periods[:], grid.coords_of(self._state.membership.rank)

    @property
    def topo(self) -> tuple[list[int], list[int], list[int]]:
        """`dims`, `periods` and `coords`."""
        return self._topo()

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._shape(Grid).dims)

    dim = ndim

    def Get_dim(self) -> int:
        """Return `ndim`."""
        return len(self._shape(Grid).dims)

    def Get_topo(self) -> tuple[list[int], list[int], list[int]]:
        """Return `topo`."""
        return self._topo()

    def Get_coords(self, rank: int) -> list[int]:
        """Return a rank's coordinates."""
        return self._shape(Grid).coords_of(rank)

    def Get_cart_rank(self, coords: Sequence[int]) -> int:
        """Return the rank at these coordinates, which wrap round in periodic dimensions.

        Raises:
            Exception: `ERR_ARG` if they are outside the grid.
        """
        return self._shape(Grid).rank_at(coords)

    def Shift(self, direction: int, disp: int) -> tuple[int, int]:
        """Return the source and the destination for a shift by `disp` along a dimension.

        Either is `PROC_NULL` past an edge that does not wrap round.
        """
        return self._shape(Grid).shift(self._state.membership.rank, direction, disp)

    def _sub(self, remain_dims: Sequence[bool], blocking: bool = False) -> "Operation[Cartcomm]":
        grid = self._shape(Grid)
        kept = flags(remain_dims, "flags", len(grid.dims))
        coll = self._state.coll
        part, ranks = grid.slice_through(coll.rank, kept)
        return self._shaped_comm(part, tuple([coll.local[rank] for rank in ranks]), blocking)

    def Sub(self, remain_dims: Sequence[bool]) -> "Cartcomm":
        """Cut the grid into slices that keep the flagged dimensions, and return this rank's."""
        return block(self._sub(remain_dims, blocking=True))

    def Isub(self, remain_dims: Sequence[bool]) -> "HandleRequest[Cartcomm]":
        """The nonblocking `Sub`."""
        return HandleRequest._of(self._sub(remain_dims))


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


_INTRACOMM_CLASSES: Final = {
    UNDEFINED: Intracomm,
    CART: Cartcomm,
    GRAPH: Graphcomm,
    DIST_GRAPH: Distgraphcomm,
}


def _class_of(state: CommState) -> Any:
    """The class that fits a live communicator."""
    topology = UNDEFINED if state.topology is None else state.topology.kind
    return Comm._class_for(state.coll.remote is not None, topology)


COMM_NULL: Final = Comm._predefine(Comm._null, "COMM_NULL")
COMM_SELF: Final = Intracomm._predefine(CommState("MPI_COMM_SELF"), "COMM_SELF")
COMM_WORLD: Final = Intracomm._predefine(CommState("MPI_COMM_WORLD"), "COMM_WORLD")


def open_predefined() -> None:
    """Give `COMM_WORLD` and `COMM_SELF` their ranks, once this process has its place in a job."""
    job = process.job()
    _job_attributes.update({APPNUM: job.appnum, UNIVERSE_SIZE: job.universe_size})
    world = derive_id(0, "world", job.id)
    COMM_WORLD._state.open(CollectiveContext(world, membership_of(process.world_peers())))
    alone = membership_of((process.own_peer(),))
    COMM_SELF._state.open(CollectiveContext(derive_id(world, "self", job.rank), alone))
    COMM_WORLD._state.errhandler = COMM_SELF._state.errhandler = first_handler()
    make_parent_comm(Intercomm)
