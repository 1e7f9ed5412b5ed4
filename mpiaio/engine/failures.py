"""Turning a peer's end into errors for those who wait for it.

A peer's end shows only on a link. So a receive that stays unmatched makes a sweep open one: to
its source, or, for ANY_SOURCE, to one living sender at a time. The engine calls `examine` after it
has posted a receive, and events are recorded before receives are searched, so neither is missed.
"""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mpiaio import errors
from mpiaio.constants import ANY_SOURCE
from mpiaio.engine import faults
from mpiaio.engine.chores import Chore
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.inbox import Receive, posted_receives
from mpiaio.engine.operation import Operation

if TYPE_CHECKING:
    from mpiaio.engine.channel import Channel

SWEEP_SECONDS = 0.2


class _Above:
    """What the layers above supply."""

    own_endpoint: Endpoint
    dial: Callable[[Endpoint], None]
    nobody_can_send: Callable[[list[Receive], bool], bool]


above = _Above()

_subscribers: list[Callable[[Endpoint], object]] = []
_refusals: dict[tuple[int, int, Endpoint], tuple[int, str]] = {}
# Collectives, by context and tag, in which ranks follow different plans: any wait may be in vain.
doomed: dict[tuple[int, int], tuple[int, str]] = {}
_trusted: list["Channel"] = []  # while a channel is not suspect, a sweep is due


def reset() -> None:
    sweep.is_due = False
    _refusals.clear()
    doomed.clear()
    _trusted.clear()


def on_gone(callback: Callable[[Endpoint], object]) -> Callable[[], None]:
    """Call back for each watched peer that finishes or dies. Returns what unsubscribes."""
    _subscribers.append(callback)
    return lambda: _subscribers.remove(callback)


def watch(peer: Endpoint) -> None:
    """Make sure that this peer's end will be noticed."""
    if peer.needs_link:
        above.dial(peer)


def mark_gone(peer: Endpoint, died: bool) -> None:
    if peer.gone:
        return
    for send in peer.end(died):
        send.fail(faults.peer_gone(peer))
    _judge_posted()
    for callback in list(_subscribers):
        callback(peer)


def refuse(context: int, tag: int, peer: Endpoint, error_class: int, detail: str) -> None:
    """The peer will send nothing more with this context and tag."""
    _refusals[context, tag, peer] = error_class, detail
    peer.suspect = True
    _judge_posted()


def close_if_all_refused(context: int, tag: int, peers: tuple[Endpoint, ...]) -> bool:
    """For a tag on which this process receives no more: True once no peer can send on it either."""
    others = [peer for peer in peers if peer is not above.own_endpoint]
    if not all(peer.gone or (context, tag, peer) in _refusals for peer in others):
        return False
    for peer in others:
        _refusals.pop((context, tag, peer), None)
    return True


def forget(peer: Endpoint) -> None:
    """Let go of a peer that is gone, and that no communicator holds any more."""
    for key in [key for key in list(_refusals) if key[2] is peer]:
        _refusals.pop(key, None)


def linked(peer: Endpoint) -> None:
    peer.suspect = False
    if peer.gone or any(peer is refuser for _, _, refuser in list(_refusals)):
        peer.suspect = True
        _judge_posted()


def sending_unlinked(peer: Endpoint, send: Operation[Any]) -> None:
    if peer.gone:
        send.fail(faults.peer_gone(peer))
    else:
        watch(peer)


def examine(receive: Receive) -> None:
    channel = receive.channel
    if receive.wanted_source != ANY_SOURCE:
        if _judge(receive).needs_link:
            sweep.schedule()
    elif dead := _dead_sender(channel):
        receive.refuse(faults.peer_gone(dead))
    elif above.own_endpoint.gone:
        receive.refuse(errors.MPIError(errors.ERR_OTHER, "MPI was finalized"))
    else:
        channel.suspect = False
        _trusted.append(channel)
        sweep.schedule()


def _judge(receive: Receive) -> Endpoint:
    peer = receive.channel.peers[receive.wanted_source]
    key = receive.context, receive.wanted_tag
    if refusal := _refusals.get((*key, peer)) or doomed.get(key):
        receive.refuse(errors.MPIError(*refusal))
    elif peer.gone:
        receive.refuse(faults.peer_gone(peer))
    return peer


def _dead_sender(channel: "Channel") -> Endpoint | None:
    return next((peer for peer in channel.peers if peer.died), None)


def distrust_channels() -> None:
    with contextlib.suppress(IndexError):  # another thread may be emptying it too
        while True:
            _trusted.pop().suspect = True


def _judge_posted() -> None:
    distrust_channels()
    from_anyone: dict[Channel, list[Receive]] = {}
    for receive in posted_receives():
        if receive.wanted_source != ANY_SOURCE:
            watch(_judge(receive))
        elif not receive.is_service:
            from_anyone.setdefault(receive.channel, []).append(receive)
    stranded: list[Receive] = []
    for channel, receives in from_anyone.items():
        others = (peer for peer in channel.peers if peer is not above.own_endpoint)
        if dead := _dead_sender(channel):
            for receive in receives:
                receive.refuse(faults.peer_gone(dead))
        elif living := next((peer for peer in others if not peer.gone), None):
            watch(living)
        elif above.own_endpoint in channel.peers:
            stranded += receives
        else:
            _strand(receives, "every possible sender has finished")
    if stranded:
        alone = all(len(receive.channel.peers) == 1 for receive in stranded)
        if above.nobody_can_send(stranded, alone):
            cause = "deadlock: there is no other rank" if alone else "all other ranks have finished"
            _strand(stranded, f"{cause}, and no thread or task of this one can send")
        sweep.schedule()  # threads and tasks end without telling


def _strand(receives: list[Receive], cause: str) -> None:
    for receive in receives:
        receive.refuse(errors.MPIError(errors.ERR_PROC_FAILED, f"waiting for ANY_SOURCE: {cause}"))


sweep = Chore(_judge_posted, SWEEP_SECONDS)
