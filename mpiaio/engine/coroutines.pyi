from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from mpiaio.comm.grid import Grid as Grid
from mpiaio.comm.grid import balanced_factors as balanced_factors
from mpiaio.comm.group_state import EMPTY_GROUP as EMPTY_GROUP
from mpiaio.comm.group_state import GroupState as GroupState
from mpiaio.comm.group_state import checked_rank as checked_rank
from mpiaio.comm.group_state import compare_members as compare_members
from mpiaio.comm.group_state import group_state_of as group_state_of
from mpiaio.engine.id_mixing import derive_id as derive_id
from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

def start(
    steps: Coroutine[Any, Any, _T], withdraw: Callable[[], bool] | None = None
) -> Operation[_T]:
    """Run a coroutine as an operation. It may await only operations and other such coroutines.

    It runs here up to its first wait, and then in any thread, so it must never block. The main
    thread runs it only in `block`. When `withdraw()` returns True, it is closed where it waits.
    """
