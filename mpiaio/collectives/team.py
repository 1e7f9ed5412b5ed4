"""The processes that collectives run on."""

import threading
from collections.abc import Sequence
from operator import index

from mpiaio import errors
from mpiaio._binding import Endpoint, Sequencer
from mpiaio.collectives import signatures
from mpiaio.collectives.plan import Plans
from mpiaio.constants import PROC_NULL, ROOT
from mpiaio.engine.context_ids import derive_id

_FORK = signatures.FORK.pack()
# Two threads must not both make a local team: dropping the spare one would retire its context id.
_making_local_team = threading.RLock()


class Team(Sequencer):
    """A group, or the two groups of an intercommunicator, that call collectives in one order.

    The channel spans both groups, so that a collective has one tag on one channel.
    """

    __slots__ = ("_local_team", "id", "local", "partners", "rank", "remote", "size")

    def __init__(
        self,
        id: int,
        rank: int,
        local: Sequence[Endpoint],
        remote: Sequence[Endpoint] | None = None,
    ) -> None:
        self.id = id
        self.rank = rank
        self.local = everyone = tuple(local)
        self.remote = None if remote is None else tuple(remote)
        self.size = size = len(local)
        self.partners = size if remote is None else len(remote)  # blocks in a gathered buffer
        self._local_team: Team | None = None

        ours, theirs = range(size), None
        if self.remote is not None:
            total = size + self.partners
            if _identity(self.local[0]) < _identity(self.remote[0]):
                everyone, theirs = self.local + self.remote, range(size, total)
            else:
                everyone = self.remote + self.local
                ours, theirs = range(self.partners, total), range(self.partners)
        super().__init__(id + 1, ours[rank], everyone)
        self.plans = Plans(ours[rank], ours, theirs, everyone)

    def fork(self) -> "Team":
        """Take one place in the order of collectives, and give a private team of these members."""
        place = self.enter(_FORK)
        team = Team(derive_id(self.id, "fork", place), self.rank, self.local, self.remote)
        team.plans = self.plans
        return team

    @property
    def local_team(self) -> "Team":
        """The team of the local group alone."""
        if self.remote is None:
            return self
        if self._local_team is None:
            with _making_local_team:
                if self._local_team is None:
                    id = derive_id(self.id, "local", self.plans.local.start)
                    self._local_team = Team(id, self.rank, self.local)
        return self._local_team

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


def _identity(endpoint: Endpoint) -> tuple[str, int]:
    return endpoint.job, endpoint.rank
