"""Waiting for several operations, of which any may fail."""

from collections.abc import Iterable
from typing import Any, Final

from mpiaio import errors
from mpiaio.engine.operation import Operation, finished, start

DONE: Final[Operation[None]] = finished(None)


def has_succeeded(operation: Operation[Any]) -> bool:
    return operation.done and operation.error is None


async def first_error(operations: Iterable[Operation[Any]]) -> errors.MPIError | None:
    """Wait for all of them, so that none still uses a buffer when an error is raised."""
    first = None
    for operation in operations:
        try:
            await operation
        except errors.MPIError as error:
            first = error if first is None else first
    return first


async def raise_first(operations: Iterable[Operation[Any]]) -> None:
    if (error := await first_error(operations)) is not None:
        raise error


def all_of(operations: Iterable[Operation[Any]]) -> Operation[None]:
    unsettled = [operation for operation in operations if not has_succeeded(operation)]
    return start(raise_first(unsettled)) if unsettled else DONE
