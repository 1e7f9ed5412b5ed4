from collections.abc import Sequence

from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.run import PreparedCall
from mpiaio.collectives.schedule import ScheduleCacheBase

def is_in_place(spec: object) -> bool:
    """Whether a buffer argument is `IN_PLACE`, `[IN_PLACE, ...]` or None."""

def barrier(context: CollectiveContext, call: CollectiveCall) -> PreparedCall[None]: ...
def bcast(
    context: CollectiveContext, call: CollectiveCall, buf: object, root: int
) -> PreparedCall[None]: ...
def gather(
    context: CollectiveContext, call: CollectiveCall, sendbuf: object, recvbuf: object, root: int
) -> PreparedCall[None]: ...
def scatter(
    context: CollectiveContext, call: CollectiveCall, sendbuf: object, recvbuf: object, root: int
) -> PreparedCall[None]: ...
def allgather(
    context: CollectiveContext, call: CollectiveCall, sendbuf: object, recvbuf: object
) -> PreparedCall[None]: ...
def alltoall(
    context: CollectiveContext, call: CollectiveCall, sendbuf: object, recvbuf: object
) -> PreparedCall[None]: ...

class NeighborhoodBase(ScheduleCacheBase):
    coll: CollectiveContext
    sources: tuple[int, ...]
    destinations: tuple[int, ...]

    def __init__(
        self, coll: CollectiveContext, sources: Sequence[int], destinations: Sequence[int]
    ) -> None: ...
    def prepare(
        self, call: CollectiveCall, sendbuf: object, recvbuf: object
    ) -> PreparedCall[None]: ...
