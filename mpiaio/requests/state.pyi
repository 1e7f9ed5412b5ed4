from collections.abc import Callable
from typing import Any, final

from mpiaio.engine.context import PersistentMessage
from mpiaio.engine.operation import Operation

@final
class RequestState:
    """What the handles of one request share."""

    generalized: bool
    starter: Callable[[], Operation[Any]] | PersistentMessage | None
    withdrawn: bool  # cancelled for good, having consumed nothing
    call: str | None  # for `repr`: the name of the method that made it
    arguments: dict[str, int] | None  # and any of that call's that the operation does not show

    @property
    def operation(self) -> Operation[Any] | None:
        """The latest, if it ever had one."""

    @property
    def spent(self) -> bool:
        """Whether C has no more use for its handle."""

    @property
    def active(self) -> bool:
        """Started, and not yet waited for."""

    @property
    def pending(self) -> bool: ...
    @property
    def callbacks(self) -> list[Callable[[Any], object]] | None:
        """The done-callbacks that have yet to run. None if none was ever added."""

    def restart(self) -> None:
        """Start a persistent request, which must not be active."""

    def begin(self, operation: Operation[Any]) -> None: ...
    def schedule_callbacks(self) -> None:
        """The program has just completed the request: run its callbacks in asyncio's order."""
