"""The collectives on Python objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mpiaio._binding import Request, barrier, request_of
from mpiaio.collectives import object_reductions
from mpiaio.collectives.barrier import BARRIER
from mpiaio.collectives.object_reductions import Operator
from mpiaio.collectives.objects import PICKLED
from mpiaio.comm.state import CommBase
from mpiaio.datatypes.op import SUM


class ObjectCollectives(CommBase):
    """Collectives that pickle. Their results are copies, even of a rank's own object."""

    __slots__ = ()

    def barrier(self) -> None:
        """The same as `Barrier`."""
        barrier(self._state.coll, BARRIER).run()

    def ibarrier(self) -> Request[None]:
        """Start `barrier`."""
        return request_of(barrier(self._state.coll, BARRIER).start())

    def bcast(self, obj: Any, root: int = 0) -> Any:
        """Give every rank a copy of the root's object.

        Args:
            root: The rank whose `obj` is used.
                On an intercommunicator: `ROOT` there, `PROC_NULL` on the rest of its group, and
                its rank in the other group.
        """
        return PICKLED.bcast(self._state.coll, obj, root, False).run()

    def ibcast(self, obj: Any, root: int = 0) -> Request[Any]:
        """Start `bcast`."""
        return request_of(PICKLED.bcast(self._state.coll, obj, root, True).start())

    def gather(self, sendobj: Any, root: int = 0) -> list[Any] | None:
        """Collect an object from every rank at the root.

        Returns:
            On the root, the objects in rank order. Elsewhere, None.
        """
        return PICKLED.gather(self._state.coll, sendobj, root, False).run()

    def igather(self, sendobj: Any, root: int = 0) -> Request[list[Any] | None]:
        """Start `gather`."""
        return request_of(PICKLED.gather(self._state.coll, sendobj, root, True).start())

    def scatter(self, sendobj: Sequence[Any] | None, root: int = 0) -> Any:
        """Give rank i item i of the root's sequence.

        Raises:
            ValueError: The root does not have one item for each rank.
        """
        return PICKLED.scatter(self._state.coll, sendobj, root, False).run()

    def iscatter(self, sendobj: Sequence[Any] | None, root: int = 0) -> Request[Any]:
        """Start `scatter`."""
        return request_of(PICKLED.scatter(self._state.coll, sendobj, root, True).start())

    def allgather(self, sendobj: Any) -> list[Any]:
        """Give every rank the list of all ranks' objects, in rank order."""
        return PICKLED.allgather(self._state.coll, sendobj, False).run()

    def iallgather(self, sendobj: Any) -> Request[list[Any]]:
        """Start `allgather`."""
        return request_of(PICKLED.allgather(self._state.coll, sendobj, True).start())

    def alltoall(self, sendobj: Sequence[Any]) -> list[Any]:
        """Exchange objects: item j of rank i becomes item i of rank j's result.

        Raises:
            ValueError: There is not one item for each rank.
        """
        return PICKLED.alltoall(self._state.coll, sendobj, False).run()

    def ialltoall(self, sendobj: Sequence[Any]) -> Request[list[Any]]:
        """Start `alltoall`."""
        return request_of(PICKLED.alltoall(self._state.coll, sendobj, True).start())

    def reduce(self, sendobj: Any, op: Operator = SUM, root: int = 0) -> Any | None:
        """Combine the ranks' objects, in rank order, at the root.

        Args:
            op: An `Op`, or any associative function of two objects. It gets copies, which it may
                change. It may run on another thread, and must not communicate.

        Returns:
            On the root, the result. Elsewhere, None.
        """
        return object_reductions.to_root(self._state.coll, sendobj, op, root).run()

    def ireduce(self, sendobj: Any, op: Operator = SUM, root: int = 0) -> Request[Any | None]:
        """Start `reduce`."""
        return request_of(object_reductions.to_root(self._state.coll, sendobj, op, root).start())

    def allreduce(self, sendobj: Any, op: Operator = SUM) -> Any:
        """As `reduce`, with the result on every rank."""
        return object_reductions.to_all(self._state.coll, sendobj, op).run()

    def iallreduce(self, sendobj: Any, op: Operator = SUM) -> Request[Any]:
        """Start `allreduce`."""
        return request_of(object_reductions.to_all(self._state.coll, sendobj, op).start())
