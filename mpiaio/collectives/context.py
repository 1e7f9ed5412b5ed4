"""The collective context: the processes that collectives run on, and their order of calls."""

import threading
from operator import index

from mpiaio import errors
from mpiaio._binding import CollectiveContextBase
from mpiaio.collectives import signatures
from mpiaio.collectives.membership import Membership, membership_of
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

    __slots__ = ("_local_coll", "id", "local", "membership", "partners", "rank", "remote", "size")

    def __init__(self, id: int, membership: Membership) -> None:
        self.id, self.membership, self.rank = id, membership, membership.rank
        self.local, self.remote = membership.local, membership.remote
        self.size = len(self.local)
        self.partners = len(self.remote or self.local)  # blocks in a gathered buffer
        self.schedules = membership.schedules
        self._local_coll: CollectiveContext | None = None
        CollectiveContextBase.__init__(self, id + 1, membership.place, membership.everyone)

    def next_sequence_number(self) -> int:
        """For a call that sends nothing here, but derives a context's id from the number."""
        return self.take_sequence_number(_FORK)

    def fork(self) -> "CollectiveContext":
        """A private context of these members, which takes the next sequence number."""
        return CollectiveContext(derive_id(self.id, self.next_sequence_number()), self.membership)

    @property
    def local_coll(self) -> "CollectiveContext":
        """The context of the local group alone."""
        if self.remote is None:
            return self
        if self._local_coll is None:
            with _making_local_coll:
                if self._local_coll is None:
                    id = derive_id(self.id, "local", self.membership.ours.start)
                    self._local_coll = CollectiveContext(id, membership_of(self.local))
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
