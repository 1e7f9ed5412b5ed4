from mpiaio.datatypes.exposure import Elements
from mpiaio.engine.context import Context
from mpiaio.engine.operation import Operation

def control_block_size(ranks: int) -> int:
    """The bytes that the mutex and the lock queue of one part take, in whole cache lines."""

def init_control_block(address: int, ranks: int) -> None:
    """Prepare one in zeroed memory, before another process uses it."""

class CoreWindow:
    """One rank's side of a window. It lives from `open` to `close`, even if nothing refers to it.

    An `owner` is whatever keeps the memory at an address alive.
    """

    context: Context
    rank: int
    size: int

    def __init__(self, context: Context, frees_locks_of_dead: bool) -> None: ...
    def map(self, rank: int, control: int, base: int, owner: object, is_direct: bool) -> None:
        """Before `open`: a part's control block is at this address in this process.

        The part is at `base` if it is direct, or this rank's own.
        """

    def map_privately(self, base: int, owner: object, is_direct: bool) -> None:
        """Likewise for this rank's part, if no other process maps it."""

    def attach(self, address: int, nbytes: int, elements: Elements, owner: object) -> bool:
        """Serve accesses to an array that is not empty. False if it overlaps another."""

    def detach(self, address: int) -> bool:
        """False if no array begins there."""

    def open(self) -> None: ...
    def close(self) -> None: ...
    def connect(self) -> Operation[None]:
        """Done when there is a link, both ways, to each other rank."""

    def flush_ranks(self, first: int, end: int, local: bool) -> Operation[None]: ...
    def lock_range(self, rank: int, low: int, high: int, exclusive: bool) -> Operation[None]:
        """Take a rank's lock, against those whose ranges overlap. A process holds one at most."""

    def withdraw(self, rank: int) -> None:
        """Give up a rank's lock, or the wait for it, if there is either. It needs no answer."""

    def update_word(self, rank: int, address: int, op: bytes, operand: int) -> Operation[int]:
        """Fetch-and-op on an unsigned 64-bit word, with the kernel of that name.

        The address counts from the start of the part, unless that is accessed directly.
        """
