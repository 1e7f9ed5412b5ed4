class Link:
    """An ordered stream of frames between two processes, both ways."""

    @property
    def trouble(self) -> str | None:
        """Once it is closed: the error that ended it, if its transport had one to report."""

    def in_transit(self) -> int:
        """How many bytes would be lost if this process ended now."""

    def close(self) -> None:
        """Free one that was never attached, or that a fork inherited. The engine frees the rest."""

class SelfLink(Link):
    """From this process to itself."""

class SharedMemoryLink(Link):
    """Maps the memfd, and takes over the two sockets through which the ends wake each other."""

    def __new__(
        cls,
        memfd: int,
        capacity: int,
        opener: bool,
        program_socket: int,
        thread_socket: int,
        pid: int,
    ) -> SharedMemoryLink: ...

class TcpLink(Link):
    """Takes over a connected and authenticated socket."""

    def __new__(cls, socket: int) -> TcpLink: ...

def memory_file(name: bytes) -> int:
    """Like `os.memfd_create`, which conda-forge's Python lacks."""

def memory_size(capacity: int) -> int:
    """The size of the memfd for rings of `capacity` bytes, a power of two."""
