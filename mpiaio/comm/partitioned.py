"""Partitioned messages. Each partition travels when it is ready, as a message of its own.

A send and a receive pair up by the order of their set-up, and get a context to themselves. On it,
tag 0 tells the receiver once how the sender divides the buffer, and partition i has tag i + 1.
"""

import itertools
import operator
import struct
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from mpiaio import errors
from mpiaio._binding import Block, BufferDescriptor, Context, Operation, start, whole_blocks
from mpiaio.constants import ANY_TAG, LARGEST_TAG, PROC_NULL
from mpiaio.datatypes import type_checks
from mpiaio.engine.context_ids import derive_id
from mpiaio.requests.persistent import Partitioned, Prequest, prequest_of
from mpiaio.requests.status import Status
from mpiaio.runtime import process

_DIVISION = struct.Struct("<QQQ")  # the number of partitions, the bytes in each, and their contents

# Numbers the requests that are set up with one peer, tag and direction.
_set_up: WeakKeyDictionary[Context, dict[tuple[int, int, bool], Iterator[int]]]
_set_up = WeakKeyDictionary()

# The contexts of requests to or from this process itself whose other half is not set up yet.
# Dropping the first half would otherwise close the context, and discard what it has sent.
_unpaired: dict[int, Context] = {}


def _next_context(parent: Context, peer: int, tag: int, receiving: bool) -> Context:
    if peer == PROC_NULL:
        return parent  # nothing is sent on it
    counters = _set_up.setdefault(parent, {})
    number = next(counters.setdefault((peer, tag, receiving), itertools.count(1)))
    own, other = process.own_peer(), parent.peers[peer]
    # Ranks would not tell the two directions of an intercommunicator apart.
    ends = [f"{end.job} {end.rank}" for end in ((other, own) if receiving else (own, other))]
    id = derive_id(parent.id, "partitioned", *ends, tag, number)
    context = Context(id, parent.rank, parent.peers, parent.communicator)
    if other is own and _unpaired.setdefault(context.id, context) is not context:
        return _unpaired.pop(context.id)
    return context


class _Pairing:
    """What all starts of one persistent request share. Each start is a *round*."""

    def __init__(
        self, parent: Context, buf: object, partitions: int, peer: int, tag: int, receiving: bool
    ) -> None:
        parent.validate(peer, tag, False)  # no wildcards
        if operator.index(partitions) < 1:
            raise errors.MPIError(errors.ERR_ARG, f"{partitions} is not a number of partitions")
        self.desc = Block(0) if peer == PROC_NULL else whole_blocks(buf, receiving, partitions)
        self.partitions, self.peer, self.tag = partitions, peer, tag
        self.size = self.desc.nbytes // partitions
        self.context = _next_context(parent, peer, tag, receiving)

    def check(self, partition: int) -> None:
        if not 0 <= operator.index(partition) < self.partitions:
            detail = f"partition {partition} is outside 0 to {self.partitions - 1}"
            raise errors.MPIError(errors.ERR_ARG, detail)

    def part(self, index: int, size: int) -> BufferDescriptor:
        return self.desc.part(index * size, size)


class _SendRound(Partitioned):
    def __init__(self, pairing: _Pairing) -> None:
        self._pairing = pairing
        self._ready: set[int] = set()
        self._sent: list[Operation[None]] = []
        # Until a partition is ready, only a receive that nothing matches shows a revocation.
        self._revocation = pairing.context.recv_payload(pairing.peer, LARGEST_TAG)
        self._revocation.notify(self._end_if_revoked)

    def _end_if_revoked(self, revocation: Operation[Any]) -> None:
        if isinstance(revocation.error, errors.Revoked):
            self.fail(revocation.error)

    def mark_ready(self, partitions: Sequence[int]) -> None:
        pairing = self._pairing
        pairing.desc.wait_for_producer()
        for partition in partitions:
            pairing.check(partition)
            if partition in self._ready:
                raise errors.MPIError(errors.ERR_ARG, f"partition {partition} is ready already")
            self._ready.add(partition)
            part = pairing.part(partition, pairing.size)
            pairing.context.send(part, pairing.peer, partition + 1).then(self._count)

    def _count(self, send: Operation[None]) -> None:
        if send.error is not None:  # first, or another thread could count it and see success
            self.fail(send.error)
        self._sent.append(send)
        if len(self._sent) == self._pairing.partitions:
            self._revocation.cancel()
            self.finish()


class _ReceiveRound(Partitioned):
    def __init__(self, pairing: _Pairing, announcement: Operation[None], division: Block) -> None:
        pairing.desc.wait_for_producer()
        self._pairing = pairing
        self._receives: list[Operation[None]] = []
        self._their_size = 0
        self.gives_status = True
        start(self._receive(announcement, division)).then(self._end)

    async def _receive(self, announcement: Operation[None], division: Block) -> None:
        pairing = self._pairing
        self.source, self.tag = pairing.peer, ANY_TAG
        if pairing.peer == PROC_NULL:
            return
        await announcement
        count, size, contents = _DIVISION.unpack(division)
        if count * size > pairing.desc.nbytes:
            sender, receiver = (
                f"sending rank {self.source}",
                f"receiving rank {pairing.context.rank}",
            )
            type_checks.check_copy(sender, contents, receiver, pairing.desc.contents)
            detail = (
                f"{count * size} bytes from rank {pairing.peer}, tag {pairing.tag}, "
                f"do not fit a buffer of {pairing.desc.nbytes} bytes"
            )
            raise errors.MPIError(errors.ERR_TRUNCATE, detail)
        self.tag, self.nbytes, self._their_size = pairing.tag, count * size, size
        self._receives = [
            pairing.context.recv(pairing.part(i, size), pairing.peer, i + 1) for i in range(count)
        ]
        for receive in self._receives:
            await receive

    def _end(self, steps: Operation[None]) -> None:
        self.error = steps.error
        self.finish()

    def has_arrived(self, partition: int) -> bool:
        self._pairing.check(partition)
        if self.done or not self._receives or not self._their_size:
            return self.done
        first, last = partition * self._pairing.size, (partition + 1) * self._pairing.size - 1
        covering = self._receives[first // self._their_size : last // self._their_size + 1]
        return all(receive.done and receive.error is None for receive in covering)


def send_init(
    context: Context, buf: object, partitions: int, dest: int, tag: int
) -> Prequest[None]:
    pairing = _Pairing(context, buf, partitions, dest, tag, False)
    division = _DIVISION.pack(partitions, pairing.size, pairing.desc.contents)
    pairing.context.send(division, dest, 0)
    return prequest_of(lambda: _SendRound(pairing), dest=dest, tag=tag)


def recv_init(
    context: Context, buf: object, partitions: int, source: int, tag: int
) -> Prequest[Status]:
    pairing = _Pairing(context, buf, partitions, source, tag, True)
    division = Block(_DIVISION.size)
    announcement = pairing.context.recv(division, source, 0)
    request: Prequest[Any] = prequest_of(
        lambda: _ReceiveRound(pairing, announcement, division), source=source, tag=tag
    )
    return request
