"""The origin's side of a target that is reached through the engine."""

import itertools
from collections.abc import Iterator
from typing import Any

from mpiaio import errors
from mpiaio.datatypes.kernels import Reduction
from mpiaio.datatypes.region import Region
from mpiaio.engine.channel import URGENT, Channel
from mpiaio.engine.operation import Operation, start
from mpiaio.rma import protocol
from mpiaio.rma.outcomes import DONE, has_succeeded, raise_first
from mpiaio.rma.protocol import describe, inline
from mpiaio.rma.target import Target

_TAG_PAIRS = 1 << 29


class RemoteTarget(Target):
    """Writes get no answer. A flush asks for one, which comes after all that went before it."""

    def __init__(self, rank: int, size: int, disp_unit: int, channel: Channel) -> None:
        super().__init__(rank, size, disp_unit)
        self._channel = channel
        self._numbers: Iterator[int] = itertools.count()
        self._unconfirmed = False
        self._unsettled: dict[Operation[Any], None] = {}  # pending, or failed and not reported

    def _new_tag(self) -> int:
        return protocol.FIRST_TAG + next(self._numbers) % _TAG_PAIRS * 2

    def _track(self, operation: Operation[None]) -> Operation[None]:
        if not has_succeeded(operation):
            self._unsettled[operation] = None
            operation.then(self._landed)
        return operation

    def _landed(self, operation: Operation[None]) -> None:
        if operation.error is None:
            self._unsettled.pop(operation, None)

    def _request(self, kind: int, tag: int, *arguments: object) -> None:
        channel = self._channel
        self._track(protocol.tell(channel, self.rank, kind, channel.rank, tag, *arguments))

    def _carry(self, data: Region, tag: int) -> tuple[memoryview | int, Operation[None]]:
        """What stands for data in its request, and the operation that is done with its buffer."""
        if data.nbytes <= protocol.INLINE_LIMIT:
            return inline(data), DONE
        return data.nbytes, self._track(self._channel.send(data, self.rank, tag, URGENT))

    def _fetch(self, result: Region, tag: int, sent: Operation[None] = DONE) -> Operation[None]:
        arrival = self._channel.recv(result, self.rank, tag + 1)
        return self._track(start(self._fetched(arrival, tag, sent)))

    async def _fetched(self, arrival: Operation[None], tag: int, sent: Operation[None]) -> None:
        await arrival
        await sent
        if arrival.nbytes == 0:  # refused, and the reason follows
            await self._answer(tag)

    async def _answer(self, tag: int) -> Any:
        value = protocol.decode(await self._channel.recv_payload(self.rank, tag + 1))
        if isinstance(value, list):
            raise errors.MPIError(*value)
        return value

    def _confirm(self, kind: int) -> None:
        # In this order, another thread's flush either finds the answer pending or asks again.
        tag = self._new_tag()
        self._track(start(self._answer(tag)))
        self._unconfirmed = False
        self._request(kind, tag)

    def fit(self, place: Region) -> Region:
        if self.elements is not None:
            self.elements.mark(place)  # the target converts the byte order
        return place

    def put(self, data: Region, place: Region) -> Operation[None]:
        tag = self._new_tag()
        carried, sent = self._carry(data, tag)
        self._request(protocol.PUT, tag, describe(place, data), carried)
        self._unconfirmed = True
        return sent

    def get(self, place: Region, result: Region) -> Operation[None]:
        tag, where = self._new_tag(), describe(place, result)
        fetch = self._fetch(result, tag)
        self._request(protocol.GET, tag, where)
        return fetch

    def update(
        self, operand: Region | None, place: Region, result: Region | None, reduction: Reduction
    ) -> Operation[None]:
        tag, where = self._new_tag(), describe(place, operand or result or place)
        carried, sent = (b"", DONE) if operand is None else self._carry(operand, tag)
        completion = sent if result is None else self._fetch(result, tag, sent)
        self._request(protocol.UPDATE, tag, where, carried, reduction.code, result is not None)
        if result is None:
            self._unconfirmed = True
        return completion

    def swap(
        self, operand: Region, expected: Region, place: Region, result: Region
    ) -> Operation[None]:
        tag = self._new_tag()
        fetch = self._fetch(result, tag)
        where = describe(place, operand)
        self._request(protocol.SWAP, tag, where, inline(operand), inline(expected))
        return fetch

    def flush(self, local: bool) -> Operation[None]:
        # Only the target of a dynamic window knows whether a write was in range.
        if self._unconfirmed and (not local or self.size < 0):
            self._confirm(protocol.FLUSH)
        return start(self._settle(list(self._unsettled))) if self._unsettled else DONE

    async def _settle(self, operations: list[Operation[Any]]) -> None:
        try:
            # An error that the program has had from a request is not raised again.
            await raise_first([operation for operation in operations if not operation.consumed])
        finally:
            for operation in operations:
                self._unsettled.pop(operation, None)

    def lock(self, exclusive: bool, patient: bool) -> Operation[bool]:
        tag = self._new_tag()
        granted = start(self._answer(tag))
        self._request(protocol.LOCK, tag, exclusive, patient)
        return granted

    def unlock(self) -> None:
        """Give up the lock, or the wait for it. The next flush waits until that has happened."""
        self._confirm(protocol.UNLOCK)
