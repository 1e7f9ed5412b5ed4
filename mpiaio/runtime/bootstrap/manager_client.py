"""What mpiaio needs from another MPI's process manager, which PMI-1 and PMIx both offer."""

from abc import ABC, abstractmethod

from mpiaiod.wire import Refusal

REQUEST_SECONDS = 10.0
ABORT_SECONDS = 2.0


class Unanswered(Refusal):
    """The time limit of a request has passed."""

    def __init__(self, request: str, seconds: float) -> None:
        super().__init__(f"the launcher has not answered {request} within {seconds:g} s")


class ManagerClient(ABC):
    """Any thread may make a request. One that fails, or takes over `seconds`, raises Refusal."""

    rank: int
    size: int
    seconds: float
    threads: frozenset[int] = frozenset()  # that the client's library runs, by the kernel's ids

    @abstractmethod
    def appnum(self) -> int:
        """Which of an MPMD launch's programs this is."""

    @abstractmethod
    def universe_size(self) -> int:
        """Not above 0 if the launcher does not know."""

    @abstractmethod
    def put(self, key: str, value: bytes) -> None:
        """Others can get it after the next barrier."""

    @abstractmethod
    def get(self, rank: int, key: str) -> bytes | None:
        """What a rank has put, even if it has finished since."""

    @abstractmethod
    def barrier(self) -> None:
        """The only request that waits for other ranks."""

    @abstractmethod
    def publish(self, key: str, value: bytes) -> bool:
        """Unlike a put, this is seen at once. False if the key is taken, or none can be."""

    @abstractmethod
    def unpublish(self, key: str, value: bytes) -> None:
        """Withdraw what this rank has published."""

    @abstractmethod
    def lookup(self, key: str) -> bytes | None:
        """What any rank has published."""

    @abstractmethod
    def finalize(self) -> None:
        """Without this, most launchers take the end of the process for a failure."""

    @abstractmethod
    def abort(self, status: int) -> None:
        """End the job. It takes `ABORT_SECONDS` at most, whatever other requests are under way."""

    @abstractmethod
    def disown(self) -> None:
        """In a forked child, which makes no request."""
