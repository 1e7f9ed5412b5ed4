"""The collectives that reduce buffers, and the scans, which only intracommunicators have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mpiaio._binding import Request, everywhere, reduce, reduce_scatter, request_of
from mpiaio.collectives import object_reductions
from mpiaio.collectives.allreduce import ALLREDUCE
from mpiaio.collectives.object_reductions import Operator
from mpiaio.collectives.reduce import REDUCE
from mpiaio.collectives.reduce_scatter import REDUCE_SCATTER_BLOCK, with_counts
from mpiaio.collectives.scan import EXSCAN, SCAN
from mpiaio.comm.collective_movement import persistent
from mpiaio.comm.state import CommBase
from mpiaio.datatypes.op import SUM, Op
from mpiaio.datatypes.specs import BufSpec, BufSpecB, InPlace
from mpiaio.objects.info import INFO_NULL, InfoLike
from mpiaio.requests.persistent import Prequest


class ReductionCollectives(CommBase):
    """Reductions of buffers."""

    __slots__ = ()

    def Reduce(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec | None, op: Op = SUM, root: int = 0
    ) -> None:
        """Combine the ranks' buffers, item by item, at the root.

        Args:
            sendbuf: On the root, `IN_PLACE` takes its operand from `recvbuf`.
            recvbuf: Of the same count and datatype. Only the root's is used.
            op: One that does not commute is applied in rank order.
            root: The rank that gets the result.
                On an intercommunicator: `ROOT` there, `PROC_NULL` on the rest of its group, and
                its rank in the other group.

        Raises:
            Exception: `ERR_ROOT`; `ERR_OP` if `op` is not defined on the datatype.
            ValueError: The two buffers differ in count or datatype.
        """
        reduce(self._state.coll, REDUCE, sendbuf, recvbuf, op, root).run()

    def Ireduce(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec | None, op: Op = SUM, root: int = 0
    ) -> Request[None]:
        """Start `Reduce`."""
        return request_of(reduce(self._state.coll, REDUCE, sendbuf, recvbuf, op, root).start())

    def Reduce_init(
        self,
        sendbuf: BufSpec | InPlace,
        recvbuf: BufSpec | None,
        op: Op = SUM,
        root: int = 0,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Reduce`."""
        call = reduce(self._state.coll, REDUCE, sendbuf, recvbuf, op, root)
        return persistent(self._state.coll, call, info, root=root)

    def Allreduce(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> None:
        """As `Reduce`, with the result on every rank, and the same to the last bit.

        On an intercommunicator, each group gets the reduction of the other's buffers.

        Args:
            sendbuf: `IN_PLACE` takes this rank's operand from `recvbuf`.
        """
        everywhere(self._state.coll, ALLREDUCE, sendbuf, recvbuf, op).run()

    def Iallreduce(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM
    ) -> Request[None]:
        """Start `Allreduce`."""
        return request_of(everywhere(self._state.coll, ALLREDUCE, sendbuf, recvbuf, op).start())

    def Allreduce_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Allreduce`."""
        return persistent(
            self._state.coll, everywhere(self._state.coll, ALLREDUCE, sendbuf, recvbuf, op), info
        )

    def Reduce_scatter_block(
        self, sendbuf: BufSpecB | InPlace, recvbuf: BufSpec | BufSpecB, op: Op = SUM
    ) -> None:
        """Combine the ranks' buffers, and deal the result out in blocks of one size.

        Args:
            sendbuf: A block for each rank. With `IN_PLACE`, they are in `recvbuf`, and the result
                goes to its start.
        """
        reduce_scatter(self._state.coll, REDUCE_SCATTER_BLOCK, sendbuf, recvbuf, None, op).run()

    def Ireduce_scatter_block(
        self, sendbuf: BufSpecB | InPlace, recvbuf: BufSpec | BufSpecB, op: Op = SUM
    ) -> Request[None]:
        """Start `Reduce_scatter_block`."""
        return request_of(
            reduce_scatter(
                self._state.coll, REDUCE_SCATTER_BLOCK, sendbuf, recvbuf, None, op
            ).start()
        )

    def Reduce_scatter_block_init(
        self,
        sendbuf: BufSpecB | InPlace,
        recvbuf: BufSpec | BufSpecB,
        op: Op = SUM,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Reduce_scatter_block`."""
        return persistent(
            self._state.coll,
            reduce_scatter(self._state.coll, REDUCE_SCATTER_BLOCK, sendbuf, recvbuf, None, op),
            info,
        )

    def Reduce_scatter(
        self,
        sendbuf: BufSpec | InPlace,
        recvbuf: BufSpec,
        recvcounts: Sequence[int] | None = None,
        op: Op = SUM,
    ) -> None:
        """As `Reduce_scatter_block`, with a count for each rank's block.

        Args:
            recvcounts: The same on all ranks. By default, each rank gets what fills its `recvbuf`,
                which costs an exchange of counts, and rules out `IN_PLACE`.

        Raises:
            ValueError: The counts do not agree with the buffers.
        """
        with_counts(self._state.coll, sendbuf, recvbuf, recvcounts, op).run()

    def Ireduce_scatter(
        self,
        sendbuf: BufSpec | InPlace,
        recvbuf: BufSpec,
        recvcounts: Sequence[int] | None = None,
        op: Op = SUM,
    ) -> Request[None]:
        """Start `Reduce_scatter`."""
        return request_of(with_counts(self._state.coll, sendbuf, recvbuf, recvcounts, op).start())

    def Reduce_scatter_init(
        self,
        sendbuf: BufSpec | InPlace,
        recvbuf: BufSpec,
        recvcounts: Sequence[int] | None = None,
        op: Op = SUM,
        info: InfoLike = INFO_NULL,
    ) -> Prequest[None]:
        """Make a persistent `Reduce_scatter`."""
        return persistent(
            self._state.coll,
            with_counts(self._state.coll, sendbuf, recvbuf, recvcounts, op),
            info,
        )


class ScanCollectives(CommBase):
    """Scans of buffers and of objects."""

    __slots__ = ()

    def Scan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> None:
        """Give rank i the reduction of the buffers of ranks 0 to i.

        Args:
            sendbuf: `IN_PLACE` takes this rank's operand from `recvbuf`.
        """
        everywhere(self._state.coll, SCAN, sendbuf, recvbuf, op).run()

    def Iscan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> Request[None]:
        """Start `Scan`."""
        return request_of(everywhere(self._state.coll, SCAN, sendbuf, recvbuf, op).start())

    def Scan_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Scan`."""
        return persistent(
            self._state.coll, everywhere(self._state.coll, SCAN, sendbuf, recvbuf, op), info
        )

    def Exscan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> None:
        """As `Scan`, without a rank's own buffer. The `recvbuf` of rank 0 stays as it is."""
        everywhere(self._state.coll, EXSCAN, sendbuf, recvbuf, op).run()

    def Iexscan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> Request[None]:
        """Start `Exscan`."""
        return request_of(everywhere(self._state.coll, EXSCAN, sendbuf, recvbuf, op).start())

    def Exscan_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM, info: InfoLike = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Exscan`."""
        return persistent(
            self._state.coll, everywhere(self._state.coll, EXSCAN, sendbuf, recvbuf, op), info
        )

    def scan(self, sendobj: Any, op: Operator = SUM) -> Any:
        """Give rank i the reduction of the objects of ranks 0 to i, with `op` as for `reduce`."""
        return object_reductions.prefix(self._state.coll, object_reductions.SCAN, sendobj, op).run()

    def iscan(self, sendobj: Any, op: Operator = SUM) -> Request[Any]:
        """Start `scan`."""
        return request_of(
            object_reductions.prefix(self._state.coll, object_reductions.SCAN, sendobj, op).start()
        )

    def exscan(self, sendobj: Any, op: Operator = SUM) -> Any:
        """As `scan`, without a rank's own object. Rank 0 gets None."""
        return object_reductions.prefix(
            self._state.coll, object_reductions.EXSCAN, sendobj, op
        ).run()

    def iexscan(self, sendobj: Any, op: Operator = SUM) -> Request[Any]:
        """Start `exscan`."""
        return request_of(
            object_reductions.prefix(
                self._state.coll, object_reductions.EXSCAN, sendobj, op
            ).start()
        )
