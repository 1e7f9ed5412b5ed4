"""The collective context: the processes that collectives run on, and their order of calls."""

import threading

from mpiaio._binding import CollectiveContextBase, Context
from mpiaio.collectives import signatures
from mpiaio.collectives.membership import Membership, membership_of
from mpiaio.engine.context_ids import derive_id

_FORK = signatures.FORK.pack()
# Two threads must not both make a `local_coll`: each copy would number its collectives from 0.
_making_local_coll = threading.RLock()


class CollectiveContext(CollectiveContextBase):
    """A group, or the two groups of an intercommunicator, that call collectives in one order.

    Its messages go through `context`, a matching context of their own that spans both groups. Their
    tag is the collective's sequence number, so they never match those of another call.

    Args:
        communicator: The id of the communicator whose revocation also fails this context. By
            default, the context belongs to a new communicator.
    """

    __slots__ = ("_local_coll", "communicator", "id", "membership")

    def __init__(self, id: int, membership: Membership, communicator: int = 0) -> None:
        self.id, self.membership, self.schedules = id, membership, membership.schedules
        self.communicator = communicator = communicator or id + 1
        self._local_coll: CollectiveContext | None = None
        context = Context(id + 1, membership.place, membership.everyone, communicator)
        super().__init__(context, membership.rank, membership.local, membership.remote)

    def next_sequence_number(self) -> int:
        """For a call that sends nothing here, but derives a context's id from the number."""
        return self.take_sequence_number(_FORK)

    def await_everyone(self) -> None:
        """Wait until all members have reached `next_sequence_number`. Any may leave this out."""
        self.await_members(_FORK)

    def fork(self) -> "CollectiveContext":
        """A private context of these members, which takes the next sequence number."""
        id = derive_id(self.id, self.next_sequence_number())
        return CollectiveContext(id, self.membership, self.communicator).made_from(self)

    def duplicate(self) -> "CollectiveContext":
        """Like `fork`, for a new communicator, which is not revoked with this one."""
        id = derive_id(self.id, self.next_sequence_number())
        return CollectiveContext(id, self.membership).made_from(self)

    def derived(self, *name: object) -> "CollectiveContext":
        """Like `fork`, but it takes no sequence number, so each rank makes it only if needed."""
        return CollectiveContext(derive_id(self.id, *name), self.membership, self.communicator)

    @property
    def local_coll(self) -> "CollectiveContext":
        """The context of the local group alone."""
        if self.remote is None:
            return self
        if self._local_coll is None:
            with _making_local_coll:
                if self._local_coll is None:
                    id = derive_id(self.id, "local", self.membership.ours.start)
                    self._local_coll = CollectiveContext(
                        id, membership_of(self.local), self.communicator
                    )
        return self._local_coll
