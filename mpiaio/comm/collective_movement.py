"""The collectives that move buffers without combining them."""

from __future__ import annotations

from functools import partial

from mpiaio._binding import (
    PreparedCall,
    Request,
    allgather,
    alltoall,
    barrier,
    bcast,
    gather,
    request_of,
    scatter,
)
from mpiaio.collectives.allgather import ALLGATHER, ALLGATHERV
from mpiaio.collectives.alltoall import ALLTOALL, ALLTOALLV, ALLTOALLW
from mpiaio.collectives.barrier import BARRIER
from mpiaio.collectives.bcast import BCAST
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.gather import GATHER, GATHERV
from mpiaio.collectives.reduce_scatter import Uncounted
from mpiaio.collectives.scatter import SCATTER, SCATTERV
from mpiaio.comm.state import CommBase
from mpiaio.datatypes.specs import BufSpec, BufSpecB, BufSpecV, BufSpecW, InPlace
from mpiaio.objects.info import INFO_NULL, InfoLike, hints_of
from mpiaio.requests.persistent import Prequest, prequest_of


def persistent(
    coll: CollectiveContext, call: PreparedCall[None] | Uncounted, info: InfoLike, **shown: int
) -> Prequest[None]:
    """An `_init` call's request. It has its own context, so ranks may start theirs in any order."""
    hints_of(info)  # no hint applies, but this checks the argument
    return prequest_of(partial(call.repeat, coll.fork()), **shown)


class MovementCollectives(CommBase):
    """Barrier, and the broadcasts, gathers, scatters and exchanges of buffers."""

    __slots__ = ()

    def Barrier(self) -> None:
        """Wait until every rank has called it. On an intercommunicator, that is both groups."""
        barrier(self._state.coll, BARRIER).run()

    def Ibarrier(self) -> Request[None]:
        """Start `Barrier`."""
        return request_of(barrier(self._state.coll, BARRIER).start())

    def Barrier_init(self, info: InfoLike = INFO_NULL) -> Prequest[None]:
        """Make a persistent `Barrier`."""
        return persistent(self._state.coll, barrier(self._state.coll, BARRIER), info)

    def Bcast(self, buf: BufSpec, root: int = 0) -> None:
        """Copy the root's buffer into that of every other rank.

        Args:
            root: The rank that sends.
                On an intercommunicator: `ROOT` there, `PROC_NULL` on the rest of its group, and
                its rank in the other group.

        Raises:
            Exception: `ERR_ROOT`; `ERR_TRUNCATE` if the ranks' buffers differ in size.
        """
        bcast(self._state.coll, BCAST, buf, root).run()

    def Ibcast(self, buf: BufSpec, root: int = 0) -> Request[None]:
        """Start `Bcast`."""
        return request_of(bcast(self._state.coll, BCAST, buf, root).start())

    def Bcast_init(self, buf: BufSpec, root: int = 0, info: InfoLike = INFO_NULL) -> Prequest[None]:
        """Make a persistent `Bcast`."""
        call = bcast(self._state.coll, BCAST, buf, root)
        return persistent(self._state.coll, call, info, root=root)

    def Gather(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecB | None, root: int = 0) -> None:
        """Collect a block of one size from every rank at the root, in rank order.

        Args:
            sendbuf: On the root, `IN_PLACE` says that its block is already in `recvbuf`.
            recvbuf: Room for all blocks. A count is that of one block. Only the root's is used.
            root: The rank that receives.
                On an intercommunicator: `ROOT` there, `PROC_NULL` on the rest of its group, and
                its rank in the other group.

        Raises:
            Exception: `ERR_ROOT`; `ERR_TRUNCATE` if a block does not fit.
        """
        gather(self._state.coll, GATHER, sendbuf, recvbuf, root).run()

    def Igather(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecB | None, root: int = 0
    ) -> Request[None]:
        """Start `Gather`."""
        return request_of(gather(self._state.coll, GATHER, sendbuf, recvbuf, root).start())

    def Gather_init(
        self,
        sendbuf: BufSpec | InPlace,
        recvbuf: BufSpecB | None,
        root: int = 0,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Gather`."""
        call = gather(self._state.coll, GATHER, sendbuf, recvbuf, root)
        return persistent(self._state.coll, call, info, root=root)

    def Gatherv(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecV | None, root: int = 0) -> None:
        """As `Gather`, with a count and a place for each rank's block.

        Args:
            recvbuf: `[buffer, counts, displacements, datatype]`, both in items. Without
                displacements, the blocks follow one another.
        """
        gather(self._state.coll, GATHERV, sendbuf, recvbuf, root).run()

    def Igatherv(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecV | None, root: int = 0
    ) -> Request[None]:
        """Start `Gatherv`."""
        return request_of(gather(self._state.coll, GATHERV, sendbuf, recvbuf, root).start())

    def Gatherv_init(
        self,
        sendbuf: BufSpec | InPlace,
        recvbuf: BufSpecV | None,
        root: int = 0,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Gatherv`."""
        call = gather(self._state.coll, GATHERV, sendbuf, recvbuf, root)
        return persistent(self._state.coll, call, info, root=root)

    def Scatter(self, sendbuf: BufSpecB | None, recvbuf: BufSpec | InPlace, root: int = 0) -> None:
        """Deal the root's buffer out in blocks of one size, in rank order.

        Args:
            sendbuf: All blocks. A count is that of one block. Only the root's is used.
            recvbuf: On the root, `IN_PLACE` leaves its block where it is.
            root: The rank that sends.
                On an intercommunicator: `ROOT` there, `PROC_NULL` on the rest of its group, and
                its rank in the other group.

        Raises:
            Exception: `ERR_ROOT`; `ERR_TRUNCATE` if a block does not fit.
        """
        scatter(self._state.coll, SCATTER, sendbuf, recvbuf, root).run()

    def Iscatter(
        self, sendbuf: BufSpecB | None, recvbuf: BufSpec | InPlace, root: int = 0
    ) -> Request[None]:
        """Start `Scatter`."""
        return request_of(scatter(self._state.coll, SCATTER, sendbuf, recvbuf, root).start())

    def Scatter_init(
        self,
        sendbuf: BufSpecB | None,
        recvbuf: BufSpec | InPlace,
        root: int = 0,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Scatter`."""
        call = scatter(self._state.coll, SCATTER, sendbuf, recvbuf, root)
        return persistent(self._state.coll, call, info, root=root)

    def Scatterv(self, sendbuf: BufSpecV | None, recvbuf: BufSpec | InPlace, root: int = 0) -> None:
        """As `Scatter`, with a count and a place for each rank's block, given as for `Gatherv`."""
        scatter(self._state.coll, SCATTERV, sendbuf, recvbuf, root).run()

    def Iscatterv(
        self, sendbuf: BufSpecV | None, recvbuf: BufSpec | InPlace, root: int = 0
    ) -> Request[None]:
        """Start `Scatterv`."""
        return request_of(scatter(self._state.coll, SCATTERV, sendbuf, recvbuf, root).start())

    def Scatterv_init(
        self,
        sendbuf: BufSpecV | None,
        recvbuf: BufSpec | InPlace,
        root: int = 0,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Scatterv`."""
        call = scatter(self._state.coll, SCATTERV, sendbuf, recvbuf, root)
        return persistent(self._state.coll, call, info, root=root)

    def Allgather(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecB) -> None:
        """Collect a block of one size from every rank on every rank, in rank order.

        On an intercommunicator, each group gets the other's blocks.

        Args:
            sendbuf: `IN_PLACE` says that this rank's block is already in `recvbuf`.
            recvbuf: Room for all blocks. A count is that of one block.
        """
        allgather(self._state.coll, ALLGATHER, sendbuf, recvbuf).run()

    def Iallgather(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecB) -> Request[None]:
        """Start `Allgather`."""
        return request_of(allgather(self._state.coll, ALLGATHER, sendbuf, recvbuf).start())

    def Allgather_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecB, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Allgather`."""
        return persistent(
            self._state.coll, allgather(self._state.coll, ALLGATHER, sendbuf, recvbuf), info
        )

    def Allgatherv(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecV) -> None:
        """As `Allgather`, with a count and a place for each block, given as for `Gatherv`."""
        allgather(self._state.coll, ALLGATHERV, sendbuf, recvbuf).run()

    def Iallgatherv(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecV) -> Request[None]:
        """Start `Allgatherv`."""
        return request_of(allgather(self._state.coll, ALLGATHERV, sendbuf, recvbuf).start())

    def Allgatherv_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpecV, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Allgatherv`."""
        return persistent(
            self._state.coll, allgather(self._state.coll, ALLGATHERV, sendbuf, recvbuf), info
        )

    def Alltoall(self, sendbuf: BufSpecB | InPlace, recvbuf: BufSpecB) -> None:
        """Exchange blocks of one size: block j of rank i becomes block i of rank j.

        Args:
            sendbuf: A count is that of one block. `IN_PLACE`, on all ranks, sends from `recvbuf`.
        """
        alltoall(self._state.coll, ALLTOALL, sendbuf, recvbuf).run()

    def Ialltoall(self, sendbuf: BufSpecB | InPlace, recvbuf: BufSpecB) -> Request[None]:
        """Start `Alltoall`."""
        return request_of(alltoall(self._state.coll, ALLTOALL, sendbuf, recvbuf).start())

    def Alltoall_init(
        self, sendbuf: BufSpecB | InPlace, recvbuf: BufSpecB, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Alltoall`."""
        return persistent(
            self._state.coll, alltoall(self._state.coll, ALLTOALL, sendbuf, recvbuf), info
        )

    def Alltoallv(self, sendbuf: BufSpecV | InPlace, recvbuf: BufSpecV) -> None:
        """As `Alltoall`, with a count and a place for each block, given as for `Gatherv`."""
        alltoall(self._state.coll, ALLTOALLV, sendbuf, recvbuf).run()

    def Ialltoallv(self, sendbuf: BufSpecV | InPlace, recvbuf: BufSpecV) -> Request[None]:
        """Start `Alltoallv`."""
        return request_of(alltoall(self._state.coll, ALLTOALLV, sendbuf, recvbuf).start())

    def Alltoallv_init(
        self, sendbuf: BufSpecV | InPlace, recvbuf: BufSpecV, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Alltoallv`."""
        return persistent(
            self._state.coll, alltoall(self._state.coll, ALLTOALLV, sendbuf, recvbuf), info
        )

    def Alltoallw(self, sendbuf: BufSpecW | InPlace, recvbuf: BufSpecW) -> None:
        """As `Alltoallv`, with a datatype for each block too.

        Args:
            sendbuf: `[buffer, counts, displacements, datatypes]`, with displacements in bytes.
            recvbuf: Likewise.
        """
        alltoall(self._state.coll, ALLTOALLW, sendbuf, recvbuf).run()

    def Ialltoallw(self, sendbuf: BufSpecW | InPlace, recvbuf: BufSpecW) -> Request[None]:
        """Start `Alltoallw`."""
        return request_of(alltoall(self._state.coll, ALLTOALLW, sendbuf, recvbuf).start())

    def Alltoallw_init(
        self, sendbuf: BufSpecW | InPlace, recvbuf: BufSpecW, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Alltoallw`."""
        return persistent(
            self._state.coll, alltoall(self._state.coll, ALLTOALLW, sendbuf, recvbuf), info
        )
