"""Moving a new link from its authenticated TCP stream to a fabric that both ends have.

    opener                                  acceptor
    [identity, network, address]      ->
                                      <-    ["probe", address, token]
              (a packet each way over the fabric)
    whether that has worked           ->
                                      <-    the answer, as for a TCP link

An acceptor that has no such fabric answers at once. Then, or if the probe fails, the link is the
TCP stream itself.
"""

import contextlib
import errno
import os
import select
import sys
from collections.abc import Sequence
from typing import Any

from mpiaio._binding import FabricLink, Link, Peer
from mpiaio.engine.control_thread import sleep
from mpiaio.runtime import descriptors, handshake, links
from mpiaio.runtime.fabric import Fabric
from mpiaio.runtime.handshake import Key
from mpiaio.runtime.streams import Address, Deadline, Stream

PROBE_SECONDS = 10
REQUIRED_PROBE_SECONDS = 60  # when its failure is an error
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.0002, 0.05


async def _prepared_link(
    fabric: Fabric, stream: Stream, address: bytes, token: int, opener: bool
) -> FabricLink:
    def make() -> FabricLink:
        with stream.socket.dup() as sock:  # the stream has more to say first
            link = FabricLink(fabric.endpoint, sock.fileno(), address, token, opener)
            links.take_over(link, sock)
        return link

    link = await descriptors.acquire(make)
    with contextlib.ExitStack() as on_error:
        on_error.callback(links.close, link)
        link.prepare()
        on_error.pop_all()
    return link


async def _is_reached(link: FabricLink, stream: Stream, seconds: float) -> bool:
    """Only the pauses count as time: the program may hold the GIL for long between them."""
    pause, end = FIRST_PAUSE_SECONDS, select.poll()
    end.register(stream.socket, select.POLLRDHUP)
    while seconds > 0 and not link.is_reached():
        await sleep(pause)
        if end.poll(0):
            raise ConnectionResetError(errno.ECONNRESET, "the other end has closed")
        seconds, pause = seconds - pause, min(1.25 * pause, LONGEST_PAUSE_SECONDS)
    return link.is_reached()


async def open_link(
    fabric: Fabric, peer: Peer, addresses: Sequence[Address], key: Key, identity: bytes
) -> Link:
    request = [identity, fabric.network, fabric.address]
    stream, reply = await handshake.call(addresses, key, request, Deadline())
    with stream, contextlib.ExitStack() as unless_used:
        link, trouble = None, None
        match reply:
            case ["probe", bytes(address), int(token)]:
                try:
                    link = await _prepared_link(fabric, stream, address, token, opener=True)
                except OSError as error:
                    trouble = descriptors.describe(error)
                else:
                    unless_used.callback(links.close, link)
                    seconds = REQUIRED_PROBE_SECONDS if fabric.is_required else PROBE_SECONDS
                    if not await _is_reached(link, stream, seconds):
                        trouble = f"no answer in {seconds} s"
                if trouble is not None:
                    _note_unreached(fabric, peer, trouble)
                await stream.send(trouble is None)
                reply = await stream.receive()
        links.check_answer(reply)
        if link is None or trouble is not None:
            return links.tcp_link_on(stream)
        unless_used.pop_all()
        return link


def _note_unreached(fabric: Fabric, peer: Peer, trouble: str) -> None:
    cause = f"libfabric's {fabric.provider} provider does not reach node {peer.node} ({trouble})"
    if fabric.is_required:
        raise OSError(f"MPIAIO_TRANSPORT is 'ofi', but {cause}")
    if not fabric.unreached_nodes:
        advice = "MPIAIO_TRANSPORT=tcp spares the attempt"
        print(f"mpiaio: {cause}, so TCP is used. {advice}", file=sys.stderr, flush=True)
    fabric.unreached_nodes.add(peer.node)


async def accept_probe(
    fabric: Fabric, stream: Stream, request: Any, unless_used: contextlib.ExitStack
) -> Link | None:
    """The steps before the answer. Returns the link, or None if that is to be the stream."""
    match request:
        case [_, str(network), bytes(address)] if network == fabric.network:
            token = int.from_bytes(os.urandom(8))
        case _:
            return None
    try:
        link = await _prepared_link(fabric, stream, address, token, opener=False)
    except OSError as error:
        if fabric.is_required:
            await links.answer(stream, f"libfabric cannot take it: {descriptors.describe(error)}")
            raise
        return None
    unless_used.callback(links.close, link)
    await stream.send(["probe", fabric.address, token])
    if await stream.receive() is True:
        return link
    links.close(link)
    return None
