"""The collectives among the neighbours of a topology."""

from __future__ import annotations

from typing import Any

from mpiaio import errors
from mpiaio._binding import Request, request_of
from mpiaio.collectives import neighbors
from mpiaio.collectives.objects import PICKLED
from mpiaio.comm.collective_movement import persistent
from mpiaio.comm.state import CommBase
from mpiaio.constants import CART
from mpiaio.datatypes.specs import BufSpec, BufSpecB, BufSpecV, BufSpecW
from mpiaio.objects.info import INFO_NULL, InfoLike
from mpiaio.requests.persistent import Prequest


class NeighborCollectives(CommBase):
    """Neighbourhood collectives.

    Blocks are in the order of `inedges` and `outedges`. On a Cartesian grid, that is the lower and
    the upper neighbour of each dimension in turn, and the block of a missing one is left alone.
    """

    __slots__ = ()

    def Neighbor_allgather(self, sendbuf: BufSpec, recvbuf: BufSpecB) -> None:
        """Send one buffer to all neighbours, and receive a block of one size from each."""
        self._around().prepare(neighbors.ALLGATHER, sendbuf, recvbuf).run()

    def Ineighbor_allgather(self, sendbuf: BufSpec, recvbuf: BufSpecB) -> Request[None]:
        """Start `Neighbor_allgather`."""
        return request_of(self._around().prepare(neighbors.ALLGATHER, sendbuf, recvbuf).start())

    def Neighbor_allgather_init(
        self, sendbuf: BufSpec, recvbuf: BufSpecB, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Neighbor_allgather`."""
        return persistent(
            self._state.coll,
            self._around().prepare(neighbors.ALLGATHER, sendbuf, recvbuf),
            info,
        )

    def Neighbor_allgatherv(self, sendbuf: BufSpec, recvbuf: BufSpecV) -> None:
        """As `Neighbor_allgather`, with a count and a place for each block, as for `Gatherv`."""
        self._around().prepare(neighbors.ALLGATHERV, sendbuf, recvbuf).run()

    def Ineighbor_allgatherv(self, sendbuf: BufSpec, recvbuf: BufSpecV) -> Request[None]:
        """Start `Neighbor_allgatherv`."""
        return request_of(self._around().prepare(neighbors.ALLGATHERV, sendbuf, recvbuf).start())

    def Neighbor_allgatherv_init(
        self, sendbuf: BufSpec, recvbuf: BufSpecV, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Neighbor_allgatherv`."""
        return persistent(
            self._state.coll,
            self._around().prepare(neighbors.ALLGATHERV, sendbuf, recvbuf),
            info,
        )

    def Neighbor_alltoall(self, sendbuf: BufSpecB, recvbuf: BufSpecB) -> None:
        """Send each neighbour its own block, and receive one from each, all of one size."""
        self._around().prepare(neighbors.ALLTOALL, sendbuf, recvbuf).run()

    def Ineighbor_alltoall(self, sendbuf: BufSpecB, recvbuf: BufSpecB) -> Request[None]:
        """Start `Neighbor_alltoall`."""
        return request_of(self._around().prepare(neighbors.ALLTOALL, sendbuf, recvbuf).start())

    def Neighbor_alltoall_init(
        self, sendbuf: BufSpecB, recvbuf: BufSpecB, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Neighbor_alltoall`."""
        return persistent(
            self._state.coll,
            self._around().prepare(neighbors.ALLTOALL, sendbuf, recvbuf),
            info,
        )

    def Neighbor_alltoallv(self, sendbuf: BufSpecV, recvbuf: BufSpecV) -> None:
        """As `Neighbor_alltoall`, with a count and a place for each block, as for `Gatherv`."""
        self._around().prepare(neighbors.ALLTOALLV, sendbuf, recvbuf).run()

    def Ineighbor_alltoallv(self, sendbuf: BufSpecV, recvbuf: BufSpecV) -> Request[None]:
        """Start `Neighbor_alltoallv`."""
        return request_of(self._around().prepare(neighbors.ALLTOALLV, sendbuf, recvbuf).start())

    def Neighbor_alltoallv_init(
        self, sendbuf: BufSpecV, recvbuf: BufSpecV, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Neighbor_alltoallv`."""
        return persistent(
            self._state.coll,
            self._around().prepare(neighbors.ALLTOALLV, sendbuf, recvbuf),
            info,
        )

    def Neighbor_alltoallw(self, sendbuf: BufSpecW, recvbuf: BufSpecW) -> None:
        """As `Neighbor_alltoallv`, with a datatype for each block too, as for `Alltoallw`."""
        self._around().prepare(neighbors.ALLTOALLW, sendbuf, recvbuf).run()

    def Ineighbor_alltoallw(self, sendbuf: BufSpecW, recvbuf: BufSpecW) -> Request[None]:
        """Start `Neighbor_alltoallw`."""
        return request_of(self._around().prepare(neighbors.ALLTOALLW, sendbuf, recvbuf).start())

    def Neighbor_alltoallw_init(
        self, sendbuf: BufSpecW, recvbuf: BufSpecW, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Neighbor_alltoallw`."""
        return persistent(
            self._state.coll,
            self._around().prepare(neighbors.ALLTOALLW, sendbuf, recvbuf),
            info,
        )

    def neighbor_allgather(self, sendobj: Any) -> list[Any]:
        """Send an object to all neighbours, and list theirs, with None for a missing one."""
        return PICKLED.among_neighbors(
            self._around(), neighbors.ALLGATHER_OBJECTS, sendobj, False
        ).run()

    def ineighbor_allgather(self, sendobj: Any) -> Request[list[Any]]:
        """Start `neighbor_allgather`."""
        return request_of(
            PICKLED.among_neighbors(
                self._around(), neighbors.ALLGATHER_OBJECTS, sendobj, True
            ).start()
        )

    def neighbor_alltoall(self, sendobj: list[Any]) -> list[Any]:
        """Send each neighbour its own item, and list theirs, with None for a missing one."""
        return PICKLED.among_neighbors(
            self._around(), neighbors.ALLTOALL_OBJECTS, sendobj, False
        ).run()

    def ineighbor_alltoall(self, sendobj: list[Any]) -> Request[list[Any]]:
        """Start `neighbor_alltoall`."""
        return request_of(
            PICKLED.among_neighbors(
                self._around(), neighbors.ALLTOALL_OBJECTS, sendobj, True
            ).start()
        )

    def _around(self) -> neighbors.Neighborhood:
        return self._state.neighborhood or self._find_neighbors()

    def _find_neighbors(self) -> neighbors.Neighborhood:
        state = self._live()
        if state.sources is None or state.destinations is None:
            raise errors.MPIError(errors.ERR_TOPOLOGY, "the communicator has no topology")
        cartesian = state.topology.kind == CART
        around = neighbors.Neighborhood(state.coll, state.sources, state.destinations, cartesian)
        state.neighborhood = around
        return around
