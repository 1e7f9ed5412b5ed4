from collections.abc import Sequence

from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.run import PreparedCall
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.op import Op

def everywhere(
    context: CollectiveContext, call: CollectiveCall, sendbuf: object, recvbuf: object, op: Op
) -> PreparedCall[None]:
    """A reduction to which every rank gives, and from which it gets, the same number of items."""

def reduce(
    context: CollectiveContext,
    call: CollectiveCall,
    sendbuf: object,
    recvbuf: object,
    op: Op,
    root: int,
) -> PreparedCall[None]: ...
def reduce_scatter(
    context: CollectiveContext,
    call: CollectiveCall,
    sendbuf: object,
    recvbuf: object,
    recvcounts: Sequence[int] | None,
    op: Op,
) -> PreparedCall[None]:
    """A reduction of which each rank gets its count of items: by default, an equal one."""

def check_alike(
    coll: CollectiveContext, source: BufferDescriptor, target: BufferDescriptor
) -> None:
    """Refuse send and receive buffers of a reduction that differ in type or order."""
