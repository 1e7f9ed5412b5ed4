from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

def desc_of(spec: object, writable: bool) -> BufferDescriptor:
    """Parse any point-to-point buffer argument. A BufferDescriptor is returned as it is."""

def whole_blocks(spec: object, writable: bool, blocks: int) -> BufferDescriptor:
    """All of `blocks` equal blocks. A count in the argument is that of one block."""
