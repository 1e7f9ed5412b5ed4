"""What the ranks of a window say to one another.

A request is `[kind, origin, tag, *arguments]`. Large data travels beside it, under its tag, and
its answer comes under the next tag. A target serves each origin's requests in order.
"""

import functools
from typing import Any, Final

import msgpack

from mpiaio.datatypes import transfer
from mpiaio.datatypes.buffers import item_of
from mpiaio.datatypes.region import Item, Region
from mpiaio.engine.channel import URGENT, Channel
from mpiaio.engine.operation import Operation

# Tags. Those of requests begin after these.
REQUESTS, POSTED, COMPLETED, FIRST_TAG = range(4)

# Kinds of request, with their arguments.
PUT: Final = 0  # place, data
GET: Final = 1  # place
UPDATE: Final = 2  # place, data or None, the operation's code, whether to fetch
SWAP: Final = 3  # place, operand, expected
FLUSH: Final = 4
LOCK: Final = 5  # exclusive, patient
UNLOCK: Final = 6
WAKE: Final = 7  # a lock that the receiver waits for has changed hands
# A rank sends these to itself in an origin's name, to put an event in order with its requests.
RESUME: Final = 8
GONE: Final = 9

INLINE_LIMIT: Final = 8192  # larger data is not copied into the request, which gives its size

# A byte offset, a count, a datatype, and the contents of the origin's buffer.
Place = tuple[int, int, bytes, int]


def tell(channel: Channel, rank: int, *request: object) -> Operation[None]:
    return channel.send(msgpack.packb(request), rank, REQUESTS, URGENT)


def answer(channel: Channel, rank: int, tag: int, value: object) -> Operation[None]:
    return channel.send(msgpack.packb(value), rank, tag + 1)


def decode(payload: Region) -> Any:
    return msgpack.unpackb(memoryview(payload))


def inline(data: Region) -> memoryview:
    return memoryview(data if data.dense else data.snapshot())


def describe(place: Region, buffer: Region) -> Place:
    """A place whose addresses count from the start of the window."""
    offset = place.address - place.item.layout.start
    signed = (offset + 2**63) % 2**64 - 2**63  # an address is unsigned
    return signed, place.count, _packed_type(place.item), buffer.contents


@functools.lru_cache(32)
def _packed_type(item: Item) -> bytes:
    return bytes(msgpack.packb(transfer.export_type(item.datatype)))


@functools.lru_cache(32)
def item_from(packed: bytes) -> Item:
    return item_of(transfer.import_type(msgpack.unpackb(packed)))
