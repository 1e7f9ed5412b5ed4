from collections.abc import Iterable
from types import ModuleType
from typing import final

from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.op import Op
from mpiaio.engine.operation import Operation
from mpiaio.rma.epochs import Epochs

@final
class Target:
    """What an origin knows of one rank's part."""

    rank: int
    size: int  # -1 in a dynamic window
    disp_unit: int
    elements: Elements | None  # of the program's array, if it is more than bytes
    is_direct: bool  # this process accesses it at `base`, which `owner` keeps alive
    base: int
    owner: object

    def __init__(self, rank: int, size: int, disp_unit: int, elements: Elements | None) -> None: ...
    def lies_at(self, base: int, owner: object) -> None:
        """Make it direct."""

class Origin(Epochs):
    """A window's accesses. One that `has_request` is sent at once, and not with the next flush."""

    targets: tuple[Target, ...]

    def __init__(
        self,
        coll: CollectiveContext,
        fence_call: CollectiveCall,
        targets: Iterable[Target],
        checks: ModuleType,
    ) -> None: ...
    def target(self, rank: int) -> Target: ...
    def put(
        self, origin: object, rank: int, spec: object, has_request: bool
    ) -> Operation[None]: ...
    def get(
        self, origin: object, rank: int, spec: object, has_request: bool
    ) -> Operation[None]: ...
    def accumulate(
        self, origin: object, rank: int, spec: object, op: Op, has_request: bool
    ) -> Operation[None]: ...
    def get_accumulate(
        self, origin: object, result: object, rank: int, spec: object, op: Op, has_request: bool
    ) -> Operation[None]: ...
    def fetch_and_op(
        self, origin: object, result: object, rank: int, disp: int, op: Op
    ) -> Operation[None]: ...
    def compare_and_swap(
        self, origin: object, compare: object, result: object, rank: int, disp: int
    ) -> Operation[None]: ...
