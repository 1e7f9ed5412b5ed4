"""Prefix reductions, which only intracommunicators have."""

from __future__ import annotations

from typing import Any

from mpiaio.collectives import object_reductions
from mpiaio.collectives.object_reductions import Operator
from mpiaio.collectives.operands import everywhere
from mpiaio.collectives.scan import EXSCAN, SCAN
from mpiaio.comm.collective_persistent import persistent
from mpiaio.comm.state import CommBase
from mpiaio.datatypes.op import SUM, Op
from mpiaio.datatypes.specs import BufSpec, InPlace
from mpiaio.engine.progress import block
from mpiaio.objects.info import INFO_NULL, Info
from mpiaio.requests.persistent import Prequest
from mpiaio.requests.request import Request, request_of


class ScanCollectives(CommBase):
    """Scans of buffers and of objects."""

    __slots__ = ()

    def Scan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> None:
        """Give rank i the reduction of the buffers of ranks 0 to i.

        Args:
            sendbuf: `IN_PLACE` takes this rank's operand from `recvbuf`.
        """
        block(everywhere(self._state.team, SCAN, sendbuf, recvbuf, op).start())

    def Iscan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> Request[None]:
        """Start `Scan`."""
        return request_of(everywhere(self._state.team, SCAN, sendbuf, recvbuf, op).start())

    def Scan_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM, info: Info = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Scan`."""
        return persistent(
            self._state.team, everywhere(self._state.team, SCAN, sendbuf, recvbuf, op), info
        )

    def Exscan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> None:
        """As `Scan`, without a rank's own buffer. The `recvbuf` of rank 0 stays as it is."""
        block(everywhere(self._state.team, EXSCAN, sendbuf, recvbuf, op).start())

    def Iexscan(self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM) -> Request[None]:
        """Start `Exscan`."""
        return request_of(everywhere(self._state.team, EXSCAN, sendbuf, recvbuf, op).start())

    def Exscan_init(
        self, sendbuf: BufSpec | InPlace, recvbuf: BufSpec, op: Op = SUM, info: Info = INFO_NULL
    ) -> Prequest[None]:
        """Make a persistent `Exscan`."""
        return persistent(
            self._state.team, everywhere(self._state.team, EXSCAN, sendbuf, recvbuf, op), info
        )

    def scan(self, sendobj: Any, op: Operator = SUM) -> Any:
        """Give rank i the reduction of the objects of ranks 0 to i, with `op` as for `reduce`."""
        return block(
            object_reductions.prefix(self._state.team, object_reductions.SCAN, sendobj, op)
        )

    def iscan(self, sendobj: Any, op: Operator = SUM) -> Request[Any]:
        """Start `scan`."""
        return request_of(
            object_reductions.prefix(self._state.team, object_reductions.SCAN, sendobj, op)
        )

    def exscan(self, sendobj: Any, op: Operator = SUM) -> Any:
        """As `scan`, without a rank's own object. Rank 0 gets None."""
        return block(
            object_reductions.prefix(self._state.team, object_reductions.EXSCAN, sendobj, op)
        )

    def iexscan(self, sendobj: Any, op: Operator = SUM) -> Request[Any]:
        """Start `exscan`."""
        return request_of(
            object_reductions.prefix(self._state.team, object_reductions.EXSCAN, sendobj, op)
        )
