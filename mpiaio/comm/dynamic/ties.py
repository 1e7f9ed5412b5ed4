"""The communicators that this process shares with other jobs, and what their end lets go of."""

import weakref

from mpiaio._binding import Channel, Endpoint
from mpiaio.collectives.team import Team
from mpiaio.runtime import process


class Tie:
    """One such communicator, for as long as anything can receive on it."""

    def __init__(self, context: int, foreign: frozenset[Endpoint]) -> None:
        self.context = context
        self.foreign = foreign
        self.is_open = True


_ties: set[Tie] = set()


def tie_of(team: Team, channel: Channel) -> Tie | None:
    """A new communicator's tie, if it holds a process of another job."""
    own = team.local[team.rank].job
    foreign = frozenset(peer for peer in (*team.local, *(team.remote or ())) if peer.job != own)
    if not foreign:
        return None
    tie = Tie(team.id, foreign)
    _ties.add(tie)
    # Persistent requests receive on a freed communicator, so the tie ends with the channel.
    weakref.finalize(channel, _ties.discard, tie).atexit = False
    return tie


def is_last_with(job: str, closed: Tie) -> bool:
    """Whether this tie connected the process with that job, and no open one still does."""
    others = (peer for tie in list(_ties) if tie.is_open for peer in tie.foreign)
    return any(p.job == job for p in closed.foreign) and all(p.job != job for p in others)


def _forget_all() -> None:
    _ties.clear()


process.on_world(_forget_all)
