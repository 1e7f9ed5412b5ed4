"""Standing receives, for messages that the library answers without the program."""

from collections.abc import Callable
from typing import Any

from mpiaio.engine.channel import Channel
from mpiaio.engine.operation import Operation


class Service:
    """Calls `handle(receive, payload)` for each message with this tag, one at a time."""

    def __init__(self, channel: Channel, tag: int, handle: Callable[[Any, Any], object]) -> None:
        self._channel, self._tag, self._handle = channel, tag, handle
        self._stopped = False
        self._receive: Operation[Any] | None = None
        self._serve(None)

    def stop(self) -> None:
        self._stopped = True
        if self._receive is not None:
            self._receive.cancel()

    def _serve(self, arrived: Operation[Any] | None) -> None:
        while arrived is None or arrived.done:
            if arrived is not None and arrived.error is None and not arrived.cancelled:
                self._handle(arrived, arrived.result())
            if self._stopped:
                return
            arrived = self._receive = self._channel.recv_for_service(self._tag)
        arrived.then(self._serve)
        if self._stopped:
            arrived.cancel()
