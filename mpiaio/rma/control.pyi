WAITING: int
GRANTED: int

class Mapping:
    """A file, mapped for as long as something refers to this."""

    address: int

    def __init__(self, fd: int, nbytes: int) -> None: ...

def control_size(ranks: int) -> int:
    """The bytes that a Control takes, in a window of so many ranks."""

class Control:
    """The mutex and the lock queue of one target, in zeroed memory that `owner` keeps alive.

    An entry's agent is the rank that waits on the origin's behalf: the origin itself if it maps
    this memory, and else the target.
    """

    shared: bool

    def __init__(self, address: int, ranks: int, owner: object, shared: bool) -> None: ...
    def prepare(self) -> None:
        """Make the mutex, once, before another process maps it."""

    def enqueue(self, origin: int, agent: int, exclusive: bool) -> None: ...
    def claim(self, origin: int) -> int:
        """GRANTED, WAITING, or `~rank` if a rank that is gone holds the lock for ever."""

    def release(self, origin: int) -> list[int]:
        """Drop an entry, held or not. Gives the agents who need wait no longer."""

    def bury(self, gone: int, witness: int) -> list[int]:
        """`witness` has seen a rank end. Gives the agents who need wait no longer."""

    def agents(self) -> list[int]:
        """Those of all entries."""
