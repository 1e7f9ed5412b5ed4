from typing import Any, TypeVar

from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

sleeping: dict[int, Operation[Any]]  # what each thread that has stopped polling waits for
sleeping_calls: dict[int, str]  # the name of its call, which is right only if that is compiled

def start_engine(poll_seconds: float, spin_seconds: float) -> None:
    """Start the progress thread. A wait polls for so long, and spins for the first part of that."""

def stop_engine() -> None:
    """End the progress thread and all links, and fail whatever is pending."""

def progress_thread_id() -> int:
    """The kernel's."""

def block(operation: Operation[_T]) -> _T:
    """The blocking form of a call: wait, and give the result. An interrupt withdraws it."""

def wait(operation: Operation[Any]) -> None:
    """Wait until it is done."""

def poll() -> bool:
    """Drive the engine once, without waiting. True if anything happened."""

def yield_if_crowded() -> None:
    """Yield the processor if the node has more ranks than cores."""

def descriptors() -> list[int]:
    """What a loop sleeps on while it listens."""
