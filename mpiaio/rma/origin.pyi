from collections.abc import Iterable
from types import ModuleType
from typing import final

from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.op import Op
from mpiaio.engine.context import Context
from mpiaio.engine.one_sided import CoreWindow
from mpiaio.engine.operation import Operation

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
    started: bool  # a Start has opened an epoch on it

    def __init__(self, rank: int, size: int, disp_unit: int, elements: Elements | None) -> None: ...
    def lies_at(self, base: int, owner: object) -> None:
        """Make it direct."""

class Origin(CoreWindow):
    """The calls on a window that run in compiled code from their arguments to their results."""

    targets: tuple[Target, ...]
    is_dynamic: bool
    serves: bool  # some ranks reach this one by active messages
    fenced: bool  # a Fence has opened an epoch on every target
    accessed: bool  # and that epoch has been used
    fences: list[None]  # an entry for each Fence that is under way
    started: bool  # it is between Start and Complete

    def __init__(self, context: Context, targets: Iterable[Target], checks: ModuleType) -> None:
        """`checks` is `mpiaio.rma.checks`, which compiled code must not import."""

    def target(self, rank: int) -> Target: ...
    def put(self, origin: object, rank: int, spec: object) -> Operation[None]: ...
    def get(self, origin: object, rank: int, spec: object) -> Operation[None]: ...
    def accumulate(self, origin: object, rank: int, spec: object, op: Op) -> Operation[None]: ...
    def get_accumulate(
        self, origin: object, result: object, rank: int, spec: object, op: Op
    ) -> Operation[None]: ...
    def fetch_and_op(
        self, origin: object, result: object, rank: int, disp: int, op: Op
    ) -> Operation[None]: ...
    def compare_and_swap(
        self, origin: object, compare: object, result: object, rank: int, disp: int
    ) -> Operation[None]: ...
    def check_fence_ended(self, call: str) -> None: ...
    def leave_fence(self, call: str) -> None:
        """An epoch that a Fence opened ends by itself, as long as nothing used it."""

    def first_locked(self) -> int:
        """The lowest rank whose lock this process has or waits for, or -1."""

    def lock(self, rank: int, lock_type: int, assertion: int) -> Operation[None]: ...
    def lock_all(self, assertion: int) -> Operation[None]: ...
    def unlock(self, rank: int) -> Operation[None]: ...
    def unlock_all(self) -> Operation[None]: ...
    def flush(self, rank: int, local: bool) -> Operation[None]: ...
    def flush_all(self, local: bool) -> Operation[None]: ...
    def sync(self) -> None: ...
