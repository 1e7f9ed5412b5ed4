"""The collective context: the processes that collectives run on, and their order of calls."""

import threading
from collections.abc import Sequence
from operator import index

from mpiaio import errors
from mpiaio._binding import CollectiveContextBase, Peer
from mpiaio.collectives import signatures
from mpiaio.collectives.builder import ScheduleCache
from mpiaio.constants import PROC_NULL, ROOT
from mpiaio.engine.context_ids import derive_id

_FORK = signatures.FORK.pack()
# Two threads must not both make a `local_coll`: dropping the spare one would retire its context id.
_making_local_coll = threading.RLock()


class CollectiveContext(CollectiveContextBase):
    """A group, or the two groups of an intercommunicator, that call collectives in one order.

    Its messages go through `context`, a matching context of their own that spans both groups. Their
    tag is the collective's sequence number, so they never match those of another call.
    """

    __slots__ = ("_local_coll", "id", "local", "partners", "rank", "remote", "size")

    def __init__(
        self,
        id: int,
        rank: int,
        local: Sequence[Peer],
        remote: Sequence[Peer] | None = None,
    ) -> None:
        self.id = id
        self.rank = rank
        self.local = everyone = tuple(local)
        self.remote = None if remote is None else tuple(remote)
        self.size = size = len(local)
        self.partners = size if remote is None else len(remote)  # blocks in a gathered buffer
        self._local_coll: CollectiveContext | None = None

        ours, theirs = range(size), None
        if self.remote is not None:
            total = size + self.partners
            if _identity(self.local[0]) < _identity(self.remote[0]):
                everyone, theirs = self.local + self.remote, range(size, total)
            else:
                everyone = self.remote + self.local
                ours, theirs = range(self.partners, total), range(self.partners)
        super().__init__(id + 1, ours[rank], everyone)
        self.schedules = ScheduleCache(ours[rank], ours, theirs, everyone)

    def fork(self) -> "CollectiveContext":
        """Take the next sequence number, and derive from it a private context of these members."""
        sequence = self.take_sequence_number(_FORK)
        coll = CollectiveContext(
            derive_id(self.id, "fork", sequence), self.rank, self.local, self.remote
        )
        coll.schedules = self.schedules
        return coll

    @property
    def local_coll(self) -> "CollectiveContext":
        """The context of the local group alone."""
        if self.remote is None:
            return self
        if self._local_coll is None:
            with _making_local_coll:
                if self._local_coll is None:
                    id = derive_id(self.id, "local", self.schedules.local.start)
                    self._local_coll = CollectiveContext(id, self.rank, self.local)
        return self._local_coll

    def role(self, root: int) -> tuple[bool, bool]:
        """Check a root. Is this rank the root, and is it among those that the root serves?"""
        if 0 <= index(root) < self.partners:
            return self.remote is None and root == self.rank, True
        if self.remote is None:
            raise errors.MPIError(
                errors.ERR_ROOT, f"root {root} is outside a group of {self.partners}"
            )
        if root not in (ROOT, PROC_NULL):
            raise errors.MPIError(
                errors.ERR_ROOT,
                f"root {root} is not ROOT, PROC_NULL or in the remote group of {self.partners}",
            )
        return root == ROOT, False


def _identity(peer: Peer) -> tuple[str, int]:
    return peer.job, peer.rank
