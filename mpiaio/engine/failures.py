"""Noticing that a peer has finished or died. The core then fails whatever waits for it."""

from mpiaio._binding import Peer
from mpiaio.callbacks import callbacks


def watch(peer: Peer) -> None:
    """Make sure that this peer's end will be noticed, which it is only on a link."""
    if peer.needs_link:
        callbacks.connect(peer)
