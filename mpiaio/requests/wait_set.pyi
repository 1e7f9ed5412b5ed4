from typing import Any, final

from mpiaio.engine.operation import Operation

@final
class WaitSet(Operation[None]):
    """Stands for several operations in a wait: done when one is, or all are, or one has failed."""

    def __init__(self, operations: list[Operation[Any]], needs_all: bool) -> None: ...
    @property
    def operations(self) -> list[Operation[Any]]: ...
    @property
    def needed(self) -> int:
        """How many of the operations must complete."""

    def wait(self) -> None: ...
