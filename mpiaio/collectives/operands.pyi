from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.schedule import ScheduleRun
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.op import Op

def is_in_place(spec: object) -> bool:
    """Whether a buffer argument is `IN_PLACE`, `[IN_PLACE, ...]` or None."""

def whole_blocks(spec: object, writable: bool, blocks: int) -> BufferDescriptor:
    """`buffers.block_desc`, with a fast path for a bare buffer."""

def equal_descs(spec: object, writable: bool, blocks: int) -> list[BufferDescriptor]:
    """The blocks of a plain form's argument."""

def vector_descs(spec: object, writable: bool, blocks: int) -> list[BufferDescriptor]:
    """`buffers.vector_descs`, with a fast path for the common arguments."""

def everywhere(
    coll: CollectiveContext, call: CollectiveCall, sendbuf: object, recvbuf: object, op: Op
) -> ScheduleRun[None]:
    """A reduction to which every rank gives, and from which it gets, the same number of items."""

def scattering(
    coll: CollectiveContext,
    call: CollectiveCall,
    source: BufferDescriptor,
    target: BufferDescriptor,
    counts: list[int],
    op: Op,
) -> ScheduleRun[None]:
    """A reduction of which each rank gets its count of items. See reduce_scatter.py's slots."""

def operands(
    coll: CollectiveContext, sendbuf: object, recvbuf: object
) -> tuple[BufferDescriptor, BufferDescriptor]:
    """The source and the target, which are one for `IN_PLACE`."""

def check_alike(
    coll: CollectiveContext, source: BufferDescriptor, target: BufferDescriptor
) -> None:
    """Refuse send and receive buffers of a reduction that differ in type or order."""

def reducing(
    coll: CollectiveContext,
    call: CollectiveCall,
    slots: tuple[BufferDescriptor, ...],
    op: Op,
    root: int,
    in_place: bool,
) -> ScheduleRun[None]: ...
