from typing import Any, final

from mpiaio.engine.operation import Operation

@final
class Gate(Operation[None]):
    """Done when `needed` of the operations are, or when one has failed."""

    operations: list[Operation[Any]]
    needed: int

    def __init__(self, operations: list[Operation[Any]], needed: int) -> None: ...
    def wait(self) -> None: ...
