"""`Prequest`: an operation that is set up once and started many times."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from mpiaio import errors
from mpiaio._binding import (
    Operation,
    PersistentMessage,
    Request,
    RequestState,
    T_co,
    poll,
    restart_all,
)

T = TypeVar("T")


class Partitioned(Operation[None]):
    """One round of a partitioned send or receive."""

    def mark_ready(self, partitions: Sequence[int]) -> None:
        raise errors.MPIError(errors.ERR_REQUEST, "only a partitioned send has ready partitions")

    def has_arrived(self, partition: int) -> bool:
        raise errors.MPIError(errors.ERR_REQUEST, "only a partitioned receive has arrivals")


class Prequest(Request[T_co]):
    """A persistent request. Each `Start` gives it a new operation and a fresh future.

    Args:
        request: Another handle of the same request.
    """

    __slots__ = ()

    def __new__(cls, request: Request[T_co] | None = None) -> Self:
        self = super().__new__(cls, request)
        if self and self._state.starter is None:
            raise TypeError("the request is not persistent")
        return self

    def Start(self) -> None:
        """Start the operation.

        Raises:
            Exception: `ERR_REQUEST` if the request is null or still active.
        """
        self._state.restart()

    @classmethod
    def Startall(cls, requests: "list[Prequest[Any]]") -> None:
        """Start each request, in order."""
        restart_all(requests)

    def Pready(self, partition: int) -> None:
        """Say that a partition of a partitioned send is filled, and may go."""
        self._round().mark_ready([partition])

    def Pready_range(self, partition_low: int, partition_high: int) -> None:
        """Like `Pready`, for a range that includes both ends."""
        self._round().mark_ready(range(partition_low, partition_high + 1))

    def Pready_list(self, partitions: Sequence[int]) -> None:
        """Like `Pready`, for several partitions."""
        self._round().mark_ready(partitions)

    def Parrived(self, partition: int) -> bool:
        """Return whether a partition of a partitioned receive is in its buffer."""
        if not self._state.active:
            return True
        poll()
        return self._round().has_arrived(partition)

    def _round(self) -> Partitioned:
        operation = self._live().operation
        if not isinstance(operation, Partitioned) or not self._state.active:
            detail = "the request is not a partitioned one that has been started"
            raise errors.MPIError(errors.ERR_REQUEST, detail)
        return operation


def prequest_of(
    starter: Callable[[], Operation[T]] | PersistentMessage, **arguments: int
) -> Prequest[T]:
    """For an `_init` call, directly or through helpers. `arguments` are those that `repr` shows."""
    frame = sys._getframe(1)
    while not frame.f_code.co_name[0].isupper() and frame.f_back is not None:
        frame = frame.f_back
    state = RequestState()
    state.starter, state.call, state.arguments = starter, frame.f_code.co_name, arguments
    return Prequest._wrap(state)
