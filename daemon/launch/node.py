"""The launcher's link to a node's daemon. `remote_node` has the kind for other hosts."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from mpiaiod import context as contexts
from mpiaiod import dial, places
from mpiaiod.context import ExecContext
from mpiaiod.link import ControlLink
from mpiaiod.places import Place


class Node(ABC):
    """A daemon that is reached, or is being reached."""

    def __init__(self, name: str, link: ControlLink) -> None:
        self.name = name
        self.link = link
        self.ready = False
        self.identity = ""  # equal for nodes whose ranks can share memory
        self.route: str | None = None  # its address on the way to the launcher
        self.context: ExecContext  # of a process that is started there in the ordinary way
        self.cores: list[list[int]] = []
        self.bound = 0  # processors that ranks have been bound to
        self.is_allocated = False  # by the batch system

    @abstractmethod
    def explain_loss(self, reason: str, explained: Callable[[str], object]) -> None:
        """Its link has closed: clean up, and call back with what to tell the user."""

    def hang_up(self) -> None:
        self.link.on_close = lambda reason: None
        self.link.close("the launcher is leaving")


class HomeNode(Node):
    """The node on which the launcher runs."""

    def __init__(self, link: ControlLink, place: Place) -> None:
        super().__init__(places.host_name(), link)
        self.ready = True
        self.identity = places.node_identity()
        self.context = contexts.capture()
        self._place = place

    def explain_loss(self, reason: str, explained: Callable[[str], object]) -> None:
        dial.sweep_after_loss(self._place)
        explained(f"lost the daemon on {self.name}: {reason}")
