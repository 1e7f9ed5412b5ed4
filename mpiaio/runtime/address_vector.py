"""The Peer of each process that this one knows, and the business cards that lead to them."""

import struct
import threading
from collections import deque
from typing import Any, NamedTuple, NotRequired, TypedDict
from weakref import WeakValueDictionary

import msgpack

from mpiaio._binding import Peer
from mpiaio.runtime.bootstrap.job import Job
from mpiaiod import processors

IDENTITY = struct.Struct("<64sI")  # a job and a rank: how a process names itself to a new peer

# Bytes in a receiver's unexpected queue: each sender has a share of the total, within bounds.
TOTAL_BUDGET = 32 << 20
SMALLEST_BUDGET = 256 << 10
LARGEST_BUDGET = 8 << 20
FOREIGN_BUDGET = 1 << 20


class Card(TypedDict):
    """A process's business card: all that another one needs to open a link to it."""

    secret: bytes  # its job's
    path: NotRequired[str]  # of its Unix socket
    alias: NotRequired[str]  # see `streams.UnixAddress`
    tcp: NotRequired[list[tuple[str, int]]]  # addresses and ports, the best first
    continues: NotRequired[bool]  # its job outlives its ranks
    cores: NotRequired[int]  # of its node, or its CPU quota if that is less


def unpack_card(packed: bytes, secret: bytes) -> Card:
    card: Card = Card(secret=secret) | msgpack.unpackb(packed)
    return card


class ParentData(NamedTuple):
    """What the ranks that spawn a job leave for it."""

    context_id: int  # of the communicator between them
    root: int
    members: list[Any]  # exported peers

    @property
    def root_job(self) -> str:
        job: str = self.members[self.root][0]
        return job

    def pack(self) -> bytes:
        return bytes(msgpack.packb(self))


class AddressVector:
    """Finds peers. Those of other jobs last only while a group or a link refers to them."""

    def __init__(self, job: Job) -> None:
        self.job = job
        budget = min(max(TOTAL_BUDGET // job.size, SMALLEST_BUDGET), LARGEST_BUDGET)
        self.world = tuple(
            Peer(job.id, rank, job.node_of(rank), budget) for rank in range(job.size)
        )
        self.own = self.world[job.rank]
        self.own.card = Card(secret=job.secret, cores=processors.count(whole_node=True))
        if job.continues:
            self.own.card["continues"] = True
            for peer in self.world:
                peer.set_job_continues()
        self.parents = ParentData(*msgpack.unpackb(job.parent_data)) if job.parent_data else None
        self._foreign: WeakValueDictionary[tuple[str, int], Peer] = WeakValueDictionary()
        # A child can finish before Spawn has returned in its parent. If its `Peer` were dropped,
        # the parent would make a new one, find nobody listening, and take the child for dead.
        self._recently_gone: deque[Peer] = deque(maxlen=256)
        self._lock = threading.RLock()

    def find(self, job: str, rank: int) -> Peer:
        if job == self.job.id:
            return self.world[rank]
        with self._lock:
            return self._foreign.setdefault((job, rank), Peer(job, rank, "", FOREIGN_BUDGET))

    def identify(self, identity: bytes) -> Peer:
        """The `Peer` that a new link says it leads to. Raises OSError if there can be none."""
        try:
            job, rank = IDENTITY.unpack(identity)
            return self.find(job.rstrip(b"\0").decode(), rank)
        except (struct.error, TypeError, ValueError, IndexError, OverflowError):
            raise OSError("the identity is garbled") from None

    def known(self) -> list[Peer]:
        with self._lock:
            return [*self.world, *self._foreign.values()]

    def card_of(self, peer: Peer) -> Card | None:
        if peer.card is None and peer.job == self.job.id:
            packed = self.job.card_of(peer.rank)
            if packed is not None and peer.card is None:
                peer.card = unpack_card(packed, self.job.secret)
        card: Card | None = peer.card
        return card

    def packed_own_card(self) -> bytes:
        """For this job's ranks, which have the secret already."""
        return bytes(msgpack.packb({k: v for k, v in self.own.card.items() if k != "secret"}))

    def mark_gone(self, peer: Peer, died: bool) -> None:
        self._recently_gone.append(peer)
        peer.end(died)


def identity_of(peer: Peer) -> bytes:
    return IDENTITY.pack(peer.job.encode(), peer.rank)
