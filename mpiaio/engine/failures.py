"""Peers that finish or die. The core fails what waits for them; this tells the layers above."""

from collections.abc import Callable

from mpiaio.callbacks import callbacks
from mpiaio.engine.endpoint import Endpoint

_subscribers: list[Callable[[Endpoint], object]] = []


def on_gone(callback: Callable[[Endpoint], object]) -> Callable[[], None]:
    """Call back for each watched peer that finishes or dies. Returns what unsubscribes."""
    _subscribers.append(callback)
    return lambda: _subscribers.remove(callback)


def watch(peer: Endpoint) -> None:
    """Make sure that this peer's end will be noticed, which it is only on a link."""
    if peer.needs_link:
        callbacks.connect(peer)


def mark_gone(peer: Endpoint, died: bool) -> None:
    if not peer.gone:
        peer.end(died)
        for callback in list(_subscribers):
            callback(peer)
