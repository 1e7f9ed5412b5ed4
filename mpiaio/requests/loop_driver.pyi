import asyncio
from typing import final

@final
class LoopDriver:
    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...
    @property
    def thread(self) -> int: ...

drivers: dict[asyncio.AbstractEventLoop, LoopDriver]
