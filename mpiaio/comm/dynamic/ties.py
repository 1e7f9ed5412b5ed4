"""The communicators that this process shares with other jobs, and what their end lets go of."""

import weakref
from collections.abc import Callable
from functools import partial

from mpiaio.collectives.team import Team
from mpiaio.engine import background, failures, inbox
from mpiaio.engine.channel import Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.runtime import process


class Tie:
    """One such communicator, for as long as anything can receive on it."""

    def __init__(self, context: int, foreign: frozenset[Endpoint]) -> None:
        self.context = context
        self.foreign = foreign
        self.is_open = True
        self.drained = False  # no more messages can come


_ties: set[Tie] = set()
# Contexts in which a peer may leave messages that nobody can receive. Background thread only.
_deserted: dict[Endpoint, set[int]] = {}


def tie_of(team: Team, channel: Channel) -> Tie | None:
    """A new communicator's tie, if it holds a process of another job."""
    own = team.local[team.rank].job
    foreign = frozenset(peer for peer in (*team.local, *(team.remote or ())) if peer.job != own)
    if not foreign:
        return None
    tie = Tie(team.id, foreign)
    _ties.add(tie)
    # Persistent requests receive on a freed communicator, so the tie ends with the channel.
    weakref.finalize(channel, background.call_soon, partial(_retire, tie)).atexit = False
    return tie


def is_last_with(job: str, closed: Tie) -> bool:
    """Whether this tie connected the process with that job, and no open one still does."""
    others = (peer for tie in list(_ties) if tie.is_open for peer in tie.foreign)
    return any(p.job == job for p in closed.foreign) and all(p.job != job for p in others)


def drop_messages(unwanted: Callable[[inbox.Message], bool]) -> None:
    """Receive unmatched messages into nothing, which also completes their sends."""
    for message in filter(unwanted, inbox.unmatched_messages()):
        context, source, tag, _ = message.envelope
        receive = Channel(context, 0, [message.sender] * (source + 1)).recv_payload(source, tag)
        receive.then(lambda _: None)


def _retire(tie: Tie) -> None:
    _ties.discard(tie)
    for peer in tie.foreign:
        contexts = _deserted.setdefault(peer, set())
        if not tie.drained:
            contexts.add(tie.context)
        if peer.gone:
            _clear_up_after(peer)


def _clear_up_after(peer: Endpoint) -> None:
    if (contexts := _deserted.pop(peer, None)) is None:
        return
    unused = not any(peer in tie.foreign for tie in list(_ties))
    if unused:
        failures.forget(peer)
    # What a peer sent before it finished may still serve a collective, a window or a file.
    everything = unused and peer.died
    if everything or contexts:
        drop_messages(lambda m: m.sender is peer and (everything or m.envelope[0] in contexts))


def _forget_all() -> None:
    _ties.clear()
    _deserted.clear()


failures.on_gone(lambda peer: background.call_soon(partial(_clear_up_after, peer)))
process.on_world(_forget_all)
