"""The collective context: the processes that collectives run on, and their order of calls."""

import threading
from collections.abc import Sequence

from mpiaio._binding import CollectiveContextBase, Context, Peer
from mpiaio.collectives import signatures
from mpiaio.collectives.builder import ScheduleCache
from mpiaio.engine.context_ids import derive_id

_FORK = signatures.FORK.pack()
# Two threads must not both make a `local_coll`: dropping the spare one would retire its context id.
_making_local_coll = threading.RLock()


class CollectiveContext(CollectiveContextBase):
    """A group, or the two groups of an intercommunicator, that call collectives in one order.

    Its messages go through `context`, a matching context of their own that spans both groups. Their
    tag is the collective's sequence number, so they never match those of another call.
    """

    __slots__ = ("_local_coll", "id")

    def __init__(
        self,
        id: int,
        rank: int,
        local: Sequence[Peer],
        remote: Sequence[Peer] | None = None,
    ) -> None:
        self.id = id
        self._local_coll: CollectiveContext | None = None
        local = everyone = tuple(local)
        ours, theirs = range(len(local)), None
        if remote is not None:
            remote = tuple(remote)
            total = len(local) + len(remote)
            if _identity(local[0]) < _identity(remote[0]):
                everyone, theirs = local + remote, range(len(local), total)
            else:
                everyone = remote + local
                ours, theirs = range(len(remote), total), range(len(remote))
        super().__init__(Context(id + 1, ours[rank], everyone), rank, local, remote)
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


def _identity(peer: Peer) -> tuple[str, int]:
    return peer.job, peer.rank
