from typing import final

from mpiaio.transport.link import Link

@final
class FabricEndpoint:
    """A process's libfabric endpoint. Call the methods in their order here. They raise OSError."""

    def load(self, library: bytes) -> None: ...
    def find(self, provider: str | None) -> list[tuple[str, str, int]]:
        """The provider, name and address format of each device that suits, the best first."""

    def open(self, index: int) -> bytes:
        """On a device that the last `find` has listed. Returns the endpoint's address."""

    def close(self) -> None:
        """Once all its links are closed."""

class FabricLink(Link):
    """Takes over a connected and authenticated socket, but only watches for its end."""

    def __new__(
        cls, endpoint: FabricEndpoint, socket: int, address: bytes, token: int, opener: bool
    ) -> FabricLink: ...
    def prepare(self) -> None:
        """Let the two ends try to reach each other, the acceptor first. Raises OSError.

        From then on it must be closed, and not only dropped.
        """

    def is_reached(self) -> bool:
        """Whether a packet has come. For the opener, that shows that both ways work."""
