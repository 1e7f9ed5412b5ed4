"""The hosts that a batch system has given to the job that we are in, and how each is reached."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from mpiaiod.launch.hosts import Slots
from mpiaiod.launch.routes import Route


class Allocation(ABC):
    """Nothing is read until it is needed, so a launch that names its own host depends on none."""

    includes_home = False  # even ranks on the launcher's node are started through the system

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment

    @abstractmethod
    def slots(self) -> Slots: ...

    @abstractmethod
    def find(self, name: str) -> str | None:
        """What the system calls that host, if it is one of the job's."""

    @abstractmethod
    def route(self, name: str) -> Route: ...
