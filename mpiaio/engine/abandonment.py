"""Giving up a collective, so that no peer is left waiting for this rank's part in it."""

from collections.abc import Iterable

import msgpack

from mpiaio import errors
from mpiaio.datatypes.region import Block, bytes_region
from mpiaio.engine import failures
from mpiaio.engine.channel import URGENT, Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.inbox import Receive, forget_call, posted_receives
from mpiaio.engine.operation import landed
from mpiaio.engine.outbox import Send
from mpiaio.engine.services import Service

CONTROL_CONTEXT = 0  # no communicator has it
NOTICE_TAG = 0

# By context and tag: what drops the late messages of an abandoned collective, and from whom.
_draining: dict[tuple[int, int], tuple[Service, tuple[Endpoint, ...]]] = {}


def listen() -> None:
    _draining.clear()
    Service(Channel(CONTROL_CONTEXT, 0, ()), NOTICE_TAG, _take_notice)


def abandon(channel: Channel, tag: int, error: BaseException) -> None:
    """Stop using the collective's buffers, drop what comes for it, and tell the peers."""
    interrupt(channel, tag, error)
    forget_call(channel.id, tag)  # or the next call could raise the same mismatch again
    _draining[channel.id, tag] = Service(channel, tag, lambda receive, payload: None), channel.peers
    _stop_draining([(channel.id, tag)])
    notify_peers(channel, tag, error)


def notify_peers(channel: Channel, tag: int, error: BaseException) -> None:
    """Fail those who wait for this rank's part in a collective."""
    if isinstance(error, errors.MPIError):
        error_class, detail = error.error_class, error.detail
    else:
        error_class, detail = errors.ERR_OTHER, repr(error)
    if not detail.startswith("the collective failed on"):
        detail = f"the collective failed on rank {channel.rank}: {detail}"
    dooms = vars(error).get("plans_differ", False)
    notice = bytes_region(msgpack.packb([channel.id, tag, error_class, detail[:2000], dooms]))
    # Envelopes keep their order, so the notice follows all that this rank did send.
    control = Channel(CONTROL_CONTEXT, 0, channel.peers)
    for rank, peer in enumerate(channel.peers):
        if peer is not failures.above.own_endpoint and not peer.gone:
            control.send(notice, rank, NOTICE_TAG, URGENT)


def _stop_draining(keys: Iterable[tuple[int, int]]) -> None:
    """Forget each of these abandoned collectives to which no peer can send any more."""
    for key in keys:
        if entry := _draining.get(key):
            service, peers = entry
            if failures.close_if_all_refused(*key, peers):
                _draining.pop(key, None)
                service.stop()


def interrupt(channel: Channel, tag: int, error: BaseException) -> bool:
    """Fail the pending receives and sends with this tag. False if there were none."""
    receives = posted_receives()
    sends: list[Send] = []
    for peer in channel.peers:
        receives += peer.receives_in_progress()
        sends += peer.pending_sends()
    # Last, since a receive moves from one of these lists to the next. It writes as it is settled.
    receives += [each for each in landed() if isinstance(each, Receive) and not each.done]
    key = channel.id, tag
    receives = [r for r in receives if (r.context, r.wanted_tag) == key and not r.is_service]
    sends = [send for send in sends if (send.context, send.send_tag) == key]
    for send in sends:
        send.let_go()  # a peer that can still finish gets the right bytes
    for receive in receives:
        receive.discard(error)
    for send in sends:
        send.fail(error)
    return bool(receives or sends)


def _take_notice(receive: Receive, payload: Block) -> None:
    context, tag, error_class, detail, dooms = msgpack.unpackb(memoryview(payload))
    if dooms:
        failures.doomed[context, tag] = error_class, detail
    failures.refuse(context, tag, receive.sender, error_class, detail)
    _stop_draining([(context, tag)])


failures.on_gone(lambda peer: _stop_draining(list(_draining)))
