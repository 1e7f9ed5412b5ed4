"""The communicators that this process shares with other jobs, and what their end lets go of."""

import weakref

from mpiaio._binding import Context, Peer
from mpiaio.collectives.context import CollectiveContext
from mpiaio.runtime import process


class JobReference:
    """One such communicator, for as long as anything can receive on it."""

    def __init__(self, context_id: int, foreign: frozenset[Peer]) -> None:
        self.context_id = context_id
        self.foreign = foreign
        self.is_open = True


_references: set[JobReference] = set()


def job_reference_of(coll: CollectiveContext, context: Context) -> JobReference | None:
    """A new communicator's `JobReference`, if it holds a process of another job."""
    own = coll.local[coll.rank].job
    foreign = frozenset(peer for peer in (*coll.local, *(coll.remote or ())) if peer.job != own)
    if not foreign:
        return None
    reference = JobReference(coll.id, foreign)
    _references.add(reference)
    # Persistent requests receive on a freed communicator, so the reference ends with the context.
    weakref.finalize(context, _references.discard, reference).atexit = False
    return reference


def is_last_with(job: str, closed: JobReference) -> bool:
    """Whether this reference connected the process with that job, and no open one still does."""
    others = (
        peer for reference in list(_references) if reference.is_open for peer in reference.foreign
    )
    return any(p.job == job for p in closed.foreign) and all(p.job != job for p in others)


def _forget_all() -> None:
    _references.clear()


process.on_world(_forget_all)
