from enum import IntEnum

from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

class Layout(IntEnum):
    """How a buffer argument gives a block for each rank."""

    WHOLE = 0  # it has no blocks
    REPEATED = 1  # each block is all of it
    EQUAL = 2  # a plain form: it is cut into blocks of one size
    VECTOR = 3  # a v-form: counts, and displacements in items
    TYPED = 4  # a w-form: counts, displacements in bytes, and datatypes

class Slots: ...

def block_descs(
    layout: Layout, spec: object, writable: bool, blocks: int
) -> list[BufferDescriptor]:
    """The bytes of each block of an argument, so that tests can check the parser in one process."""
