import asyncio
from typing import Any, final

from mpiaio.engine.operation import Operation

@final
class LoopDriver:
    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...
    @property
    def thread(self) -> int: ...
    @property
    def wake_fd(self) -> int: ...
    def awaited(self) -> list[Operation[Any]]: ...

drivers: dict[asyncio.AbstractEventLoop, LoopDriver]
