from collections.abc import Callable, Iterable
from typing import Any, final

from mpiaio.collectives.arguments import NeighborhoodBase
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.run import PreparedCall
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

@final
class ObjectCalls:
    """The calls, with one pickler. Without `snapshot`, they read objects until they end."""

    def __init__(
        self,
        encode: Callable[[Any, bool], BufferDescriptor],
        decode: Callable[[Any], Any],
        bcast: CollectiveCall,
        gather: CollectiveCall,
        scatter: CollectiveCall,
        allgather: CollectiveCall,
        alltoall: CollectiveCall,
    ) -> None: ...
    def bcast(
        self, context: CollectiveContext, obj: object, root: int, snapshot: bool
    ) -> PreparedCall[Any]: ...
    def gather(
        self, context: CollectiveContext, obj: object, root: int, snapshot: bool
    ) -> PreparedCall[list[Any] | None]: ...
    def scatter(
        self, context: CollectiveContext, objs: Iterable[object] | None, root: int, snapshot: bool
    ) -> PreparedCall[Any]: ...
    def allgather(
        self, context: CollectiveContext, obj: object, snapshot: bool
    ) -> PreparedCall[list[Any]]: ...
    def alltoall(
        self, context: CollectiveContext, objs: Iterable[object] | None, snapshot: bool
    ) -> PreparedCall[list[Any]]: ...
    def among_neighbors(
        self, around: NeighborhoodBase, call: CollectiveCall, obj: object, snapshot: bool
    ) -> PreparedCall[list[Any]]:
        """An allgather of one object, or an all-to-all of a sequence, as the call's layout says."""
