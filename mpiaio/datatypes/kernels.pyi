from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

class Reduction:
    """An operation, bound to a datatype. Get one from `reduction_for`."""

    unit: int  # packed bytes may be cut only at multiples of this
    code: int  # names a predefined operation alike in all processes; 0 for a user's
    commutative: bool

    def __init__(self, kernel: str | None, unit: int, code: int, commutative: bool) -> None: ...
    def apply(self, left: BufferDescriptor, right: BufferDescriptor, out: BufferDescriptor) -> None:
        """Set `out` to `left op right`, whatever their typereps. `out` may be either input."""
