"""What a rank needs from whatever started it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from mpiaio.runtime.bootstrap.daemon_link import DaemonLink


class Job(ABC):
    """This process's place in its job."""

    id: str  # random, and the same on every rank
    secret: bytes  # the same on every rank
    rank: int
    size: int
    appnum: int
    universe_size: int
    universe_is_stated = False  # by the launcher's user; otherwise it is the number of cores
    local_size: int  # this job's ranks on this node
    parent_data: bytes | None  # how to reach the job that spawned this one, if any did
    launcher_route: str | None  # the local IP address that reached the launcher, if one did
    supervised: bool  # whether something else ends the job when a rank dies
    continues = False  # or else tells the other ranks, which go on
    on_death: Callable[[int], object]  # is told of such a rank, on the control thread
    foreign_threads: frozenset[int] = frozenset()  # of the launcher's library, by the kernel's ids

    @abstractmethod
    def daemon(self) -> DaemonLink:
        """This node's daemon, which is started if need be."""

    @abstractmethod
    def launcher(self) -> DaemonLink:
        """This node's daemon, with a launcher connected to it that can start jobs."""

    @abstractmethod
    def slots(self) -> dict[str, int]:
        """The hosts that were named or allocated for this launch, if any were, with their slots."""

    @abstractmethod
    def socket_path(self) -> str:
        """Where this rank may listen. The file does not outlive the job."""

    @abstractmethod
    def exchange(self, card: bytes) -> None:
        """Publish how to reach this rank, and wait until every rank has, or has finished."""

    @abstractmethod
    def card_of(self, rank: int) -> bytes | None:
        """A rank's card, from any thread. None if it finished without joining."""

    @abstractmethod
    def node_of(self, rank: int) -> str:
        """A name that is equal, across jobs too, for processes that reach each other's sockets."""

    @abstractmethod
    def confirm_end(
        self, rank: int, said_goodbye: bool | None, confirmed: Callable[[], object]
    ) -> None:
        """A rank of this job is gone: call back if it ended well, else see that the job ends.

        In a job that continues, `on_death` is called instead.

        `said_goodbye` is None if there never was a link to say it on.
        """

    def watch_ranks(self, link_to: Callable[[int], bool]) -> None:  # noqa: B027
        """Unless the job is supervised: open the links by which its ranks notice a death.

        `link_to` begins to open a link to a rank. It gives True once there is no need for that.
        """

    def name_threads(self, threads: list[int]) -> None:  # noqa: B027
        """These two of the library's threads, by the kernel's ids, last until it finalizes."""

    def announce_end(self) -> None:  # noqa: B027
        """This rank is about to stop listening, and not because it has failed."""

    @abstractmethod
    def report_failure(self) -> None:
        """This rank has printed an uncaught exception: the job must end."""

    @abstractmethod
    def acknowledge_failure(self, job: str, rank: int | None = None) -> None:
        """A call has told the program that a job or one rank is gone, or could not be started."""

    @abstractmethod
    def abort(self, code: int) -> None:
        """End the whole job with this status."""

    @abstractmethod
    def finalize(self, at_exit: bool) -> None:
        """Leave the job. At exit, the status of this process is still unknown."""

    @abstractmethod
    def disown(self) -> None:
        """In a forked child: close what was inherited, and tell nobody."""
