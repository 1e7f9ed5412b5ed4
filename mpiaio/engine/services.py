"""Standing receives, for messages that the library answers without the program."""

from collections.abc import Callable
from typing import cast

from mpiaio.datatypes.region import Block
from mpiaio.engine.channel import Channel
from mpiaio.engine.inbox import Receive
from mpiaio.engine.operation import Operation

Handler = Callable[[Receive, Block], object]


class Service:
    """Hands each message with this tag to `handle(receive, payload)`, one at a time, in order.

    Senders use the URGENT mode, so that it is handled while the program is away. The handler runs
    in whichever thread drives the engine, and must not block.
    """

    def __init__(self, channel: Channel, tag: int, handle: Handler) -> None:
        self._channel, self._tag, self._handle = channel, tag, handle
        self._stopped = False
        self._receive: Operation[Block] | None = None
        self._serve(None)

    def stop(self) -> None:
        self._stopped = True
        if self._receive is not None:
            self._receive.cancel()

    def _serve(self, arrived: Operation[Block] | None) -> None:
        try:
            while arrived is None or arrived.done:
                # An error means that the sender died half way, which `failures.on_gone` reports.
                if arrived is not None and arrived.error is None and not arrived.cancelled:
                    self._handle(cast(Receive, arrived), arrived.result())
                if self._stopped:
                    return
                arrived = self._receive = self._channel.recv_for_service(self._tag)
        except BaseException:  # such as a Ctrl-C in the program's thread: the service goes on
            self._serve(None)
            raise
        arrived.notify(self._serve)
        if self._stopped:
            arrived.cancel()
