"""Giving up a collective, so that no peer is left waiting for this rank's part in it."""

import contextlib

import msgpack

from mpiaio import errors
from mpiaio.datatypes.region import Block, bytes_region
from mpiaio.engine import failures, progress
from mpiaio.engine.channel import URGENT, Channel
from mpiaio.engine.inbox import Receive, posted_receives
from mpiaio.engine.outbox import Send
from mpiaio.engine.services import Service

CONTROL_CONTEXT = 0  # no communicator has it
NOTICE_TAG = 0


def listen() -> None:
    Service(Channel(CONTROL_CONTEXT, 0, ()), NOTICE_TAG, _take_notice)


def abandon(channel: Channel, tag: int, error: BaseException) -> None:
    """Stop using the collective's buffers, drop what comes for it, and tell the peers."""
    interrupt(channel, tag, error)
    progress.poll()  # a receive that had landed writes to its buffer as it is settled
    _drop_stragglers(channel, tag)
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


def _drop_stragglers(channel: Channel, tag: int) -> None:
    """For as long as anybody is left to send them."""
    service = Service(channel, tag, lambda receive, payload: None)

    def stop_if_alone(_: object = None) -> None:
        if all(peer.gone or peer is failures.above.own_endpoint for peer in channel.peers):
            service.stop()
            with contextlib.suppress(ValueError):  # two threads may get here
                unsubscribe()

    unsubscribe = failures.on_gone(stop_if_alone)
    stop_if_alone()


def interrupt(channel: Channel, tag: int, error: BaseException) -> bool:
    """Fail the pending receives and sends with this tag. False if there were none."""
    receives = posted_receives()
    sends: list[Send] = []
    for peer in channel.peers:
        receives += peer.receives_in_progress()
        sends += peer.pending_sends()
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
