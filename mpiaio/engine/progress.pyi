from collections.abc import Callable
from typing import Any, TypeVar

from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

sleeping: dict[int, Operation[Any]]  # what each thread that has stopped polling waits for

def configure(poll_seconds: float, spin_seconds: float) -> None: ...
def before_sleep(callback: Callable[[], object]) -> None:
    """Set what is called when a blocking call or a loop stops polling."""

def poll_seconds() -> float: ...
def block(operation: Operation[_T]) -> _T:
    """The blocking form of a call: wait, and give the result. An interrupt retracts it."""

def wait(operation: Operation[Any]) -> None:
    """Wait until it is done."""

def poll() -> bool:
    """Drive the engine once, without waiting. True if anything happened."""

def give_way(with_gil: bool = False) -> bool:
    """Yield the processor between polls. False if sleeping would be better."""

def listen(start: bool) -> None:
    """A loop starts or stops sleeping on the doorbell. After it starts, it must poll once more."""

def answer_bell() -> None:
    """Silence the doorbell. The caller must poll next."""

def rest(control: int, seconds: float) -> bool:
    """One turn of the background thread: work, then sleep until the engine needs it again,
    `control` is readable, or the time is up (never, if negative). True if `control` is readable."""

def reset() -> None: ...
