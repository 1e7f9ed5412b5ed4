"""Published names in a job that another MPI's launcher has spread over several nodes.

Each node has its own daemon, which keeps that node's names. The launcher carries them from one node
to another, if it can: Slurm's PMIx and Flux refuse, and MPICH's gforker does not answer.
"""

import contextlib
import functools
import os

from mpiaio.runtime.bootstrap.manager_client import ManagerClient
from mpiaiod.wire import Refusal


def _key_of(name: str) -> str:
    import hashlib

    return "mpiaio-" + hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


class ManagerNames:
    """This rank's names at the launcher. Its methods raise Refusal if that stops answering."""

    def __init__(self, client: ManagerClient) -> None:
        self._client = client
        self._published: dict[str, bytes] = {}

    @functools.cached_property
    def are_carried(self) -> bool:
        """It takes a trial, since in PMI-1 a refusal looks like a name that is taken or unknown."""
        key = f"mpiaio-trial-{os.urandom(8).hex()}"
        with contextlib.suppress(Refusal):
            if self._client.publish(key, b"port"):
                self._client.unpublish(key, b"port")
                return True
        return False

    def publish(self, name: str, port: str) -> bool:
        """False if a rank on another node has the name."""
        if not self.are_carried:
            return True
        if published := self._client.publish(_key_of(name), os.fsencode(port)):
            self._published[name] = os.fsencode(port)
        return published

    def unpublish(self, name: str) -> None:
        if (port := self._published.pop(name, None)) is not None:
            self._client.unpublish(_key_of(name), port)

    def unpublish_all(self) -> None:
        for name in list(self._published):
            self.unpublish(name)

    def lookup(self, name: str) -> str | None:
        port = self._client.lookup(_key_of(name)) if self.are_carried else None
        return None if port is None else os.fsdecode(port)

    def explain(self, failure: str) -> str:
        """What to say of a look-up that has failed at this node's daemon too."""
        if self.are_carried:
            return failure
        return (
            f"{failure} on this node, and the launcher carries no names between nodes: "
            "send the port's name in a message, or start the job with mpiaio-launch"
        )
