"""What all collective contexts of the same processes share, above all their schedules."""

import os
from functools import lru_cache

from mpiaio import errors
from mpiaio._binding import Peer
from mpiaio.collectives import selection
from mpiaio.collectives.builder import ScheduleCache
from mpiaio.runtime import process

Members = tuple[Peer, ...]


class Membership:
    """A group, or the two groups of an intercommunicator, and this process's rank in it.

    `everyone` lists both groups, in the same order on both sides. `ours` and `theirs` are their
    places in it, and `place` is this process's.
    """

    __slots__ = (
        "everyone",
        "foreign",
        "local",
        "ours",
        "place",
        "rank",
        "remote",
        "schedules",
        "size",
        "theirs",
    )

    def __init__(self, local: Members, remote: Members | None, setting: str) -> None:
        own, size = process.own_peer(), len(local)
        if own not in local:
            raise errors.MPIError(errors.ERR_COMM, "it belongs to the process that forked this one")
        self.local, self.remote, self.rank = local, remote, local.index(own)
        self.everyone, self.size, self.ours = local, size, range(size)
        self.theirs: range | None = None
        if remote is not None:
            total = size + len(remote)
            if (local[0].job, local[0].rank) < (remote[0].job, remote[0].rank):
                self.everyone, self.theirs = local + remote, range(size, total)
            else:
                self.everyone = remote + local
                self.ours, self.theirs = range(len(remote), total), range(len(remote))
        self.place = self.ours[self.rank]
        self.foreign = frozenset([peer for peer in self.everyone if peer.job != own.job])
        numbers: dict[str, int] = {}
        nodes = tuple([numbers.setdefault(peer.node, len(numbers)) for peer in self.everyone])
        # Ranks may differ in their affinity and CPU quota, and must choose algorithms alike. So all
        # on a node take the number of cores from the business card of the node's first rank.
        first = self.everyone[nodes.index(nodes[self.place])]
        card = process.connections().address_vector.card_of(first)
        cores = card.get("cores") if card else None
        self.schedules = _schedules_for(self.place, self.ours, self.theirs, nodes, cores, setting)


# Programs make communicators of the same few groups again and again, often for a collective or two.
_MOST_RECENT = 256
_recent: dict[tuple[Members, Members | None, str], Membership] = {}
process.on_world(_recent.clear)


@lru_cache(_MOST_RECENT)
def _schedules_for(
    place: int,
    ours: range,
    theirs: range | None,
    nodes: tuple[int, ...],
    cores: int | None,
    setting: str,
) -> ScheduleCache:
    """Schedules cost far more to build than to run, and depend on nothing but these arguments."""
    return ScheduleCache(place, ours, theirs, nodes, cores, setting)


def membership_of(local: Members, remote: Members | None = None) -> Membership:
    """This process must be in `local`. A forked child is in no group that it has inherited."""
    key = local, remote, os.environ.get(selection.SETTING, "")
    membership = _recent.get(key)
    if membership is None:
        membership = Membership(*key)
        if not membership.foreign:  # the peers of other jobs must go with their last communicator
            if len(_recent) >= _MOST_RECENT:
                _recent.clear()
            _recent[key] = membership
    return membership
