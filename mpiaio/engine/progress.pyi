from typing import TypeVar

from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

def block(operation: Operation[_T]) -> _T:
    """The blocking form of a call: wait, and give the result. An interrupt retracts it."""

def poll() -> bool:
    """Drive the engine once, without waiting. True if anything happened."""
