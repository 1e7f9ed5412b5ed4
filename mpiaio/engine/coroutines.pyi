from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

def start(
    steps: Coroutine[Any, Any, _T], withdraw: Callable[[], bool] | None = None
) -> Operation[_T]:
    """Run a coroutine as an operation. It may await only operations and other such coroutines.

    It runs here up to its first wait, and then in any thread, so it must never block. The main
    thread runs it only in `block`. When `withdraw()` returns True, it is closed where it waits.
    """
