from typing import Any, final

from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.type_state import TypeState
from mpiaio.objects.handle_table import HandleTable

def set_compiled_meanings(table: HandleTable, meanings: dict[TypeState, TypeState]) -> None:
    """Give the datatypes' table, and the named types that mean another type in compiled code."""

@final
class RawBuffer:
    """A buffer argument. Its count is that of one block."""

    @property
    def datatype(self) -> Datatype: ...

@final
class RawBlocks:
    def nbytes(self, blocks: int) -> int: ...

# These two give `IN_PLACE` for its address.
def raw_buffer(address: int, count: int, handle: int) -> Any: ...
def raw_blocks(
    address: int,
    counts: int,
    count_width: int,
    displacements: int,
    displacement_width: int,
    types: int,
    is_typed: bool,
) -> Any: ...
