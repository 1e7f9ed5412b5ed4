from collections.abc import Callable

from mpiaio.datatypes.region import Block
from mpiaio.engine.channel import Channel
from mpiaio.engine.inbox import Receive

class Service:
    """Hands each message with this tag to `handle(receive, payload)`, one at a time, in order.

    Senders use the URGENT mode, so that it is handled while the program is away. The handler runs
    in whichever thread drives the engine, and must not block. A Ctrl-C waits until it has returned.
    """

    def __init__(
        self, channel: Channel, tag: int, handle: Callable[[Receive, Block], object]
    ) -> None: ...
    def stop(self) -> None: ...
