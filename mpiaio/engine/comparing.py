"""Finding mismatched collectives that send each other nothing, as when each rank awaits a root.

A rank that has waited long in a collective tells the next rank which calls it has begun. If any
two ranks differ in a position, then so do two neighbours.
"""

import msgpack

from mpiaio.datatypes.region import Block, bytes_region
from mpiaio.engine import failures, inbox, progress, signatures
from mpiaio.engine.abandonment import CONTROL_CONTEXT
from mpiaio.engine.channel import URGENT, Channel
from mpiaio.engine.chores import Chore
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.services import Service

CLAIMS_TAG = 1
LOOK_SECONDS = 0.25
MOST_CLAIMS = 4096  # those of calls that this rank has forgotten, or never makes, would pile up

Place = tuple[int, int]  # context and tag

_claims: dict[Place, tuple[int, int]] = {}  # the previous rank, and its signature
_told: set[Place] = set()
_waiting: set[Place] = set()  # at the last look
_looked_after = 0  # how many collectives


def listen() -> None:
    _next_look.is_due = False
    _claims.clear()
    Service(Channel(CONTROL_CONTEXT, 0, ()), CLAIMS_TAG, _take_claims)
    progress.before_sleep(_look_if_needed)


def _look_if_needed() -> None:
    if inbox.collectives_begun() != _looked_after:
        _next_look.schedule()


def _look() -> None:
    global _looked_after, _waiting
    _looked_after = inbox.collectives_begun()
    before, _waiting = _waiting, inbox.waiting_collectives()
    if _waiting & before:
        _compare()
        _tell_next_ranks()
    if _waiting - before:
        _next_look.schedule()


_next_look = Chore(_look, LOOK_SECONDS)


def _tell_next_ranks() -> None:
    global _told
    calls = inbox.recent_calls()
    claims: dict[Endpoint, list[tuple[int, ...]]] = {}
    for place, (channel, signature) in calls.items():
        if place not in _told and place not in failures.doomed:
            peer = channel.peers[(channel.rank + 1) % len(channel.peers)]
            claims.setdefault(peer, []).append((*place, channel.rank, signature))
    _told = set(calls)
    own = failures.above.own_endpoint
    for peer, listed in claims.items():
        # A link to another job would outlast its communicator.
        if peer is not own and peer.job == own.job and not (peer.gone or own.gone):
            message = bytes_region(msgpack.packb(listed))
            Channel(CONTROL_CONTEXT, 0, [peer]).send(message, 0, CLAIMS_TAG, URGENT)


def _take_claims(receive: inbox.Receive, payload: Block) -> None:
    if len(_claims) > MOST_CLAIMS:
        _claims.clear()
    for context, tag, source, signature in msgpack.unpackb(memoryview(payload)):
        _claims[context, tag] = source, signature
    _compare()


def _compare() -> None:
    for place, (channel, ours) in inbox.recent_calls().items():
        if (claim := _claims.pop(place, None)) and place not in failures.doomed:
            source, theirs = claim
            if signatures.conflict(ours, theirs):
                error = signatures.mismatch(channel, source, ours, theirs, 0, 0)
                signatures.stray_call(channel, place[1], error)
