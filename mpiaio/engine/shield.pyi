from collections.abc import Callable
from typing import Any, final

@final
class Shielded:
    """A callback that a Ctrl-C waits for. It must not block, or run the program's code."""

    def __init__(self, callback: Callable[[Any], object]) -> None: ...
    def __call__(self, argument: object) -> None: ...
