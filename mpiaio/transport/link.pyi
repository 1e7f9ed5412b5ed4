from mpiaio.transport.tls import Tls

class Link:
    """An ordered stream of frames between two processes, both ways."""

    trouble: str | None  # once it is closed: why it has ended, if more is known than that it has
    @property
    def was_altered(self) -> bool:
        """Whether it has ended because bytes came that the peer did not send."""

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
    """Takes over a connected and authenticated socket, and its TLS if it has any."""

    def __new__(cls, socket: int, tls: Tls | None) -> TcpLink: ...

def memory_file(name: bytes) -> int:
    """Like `os.memfd_create`, which conda-forge's Python lacks."""

def memory_size(capacity: int) -> int:
    """The size of the memfd for rings of `capacity` bytes, a power of two."""
