from collections.abc import Sequence
from typing import Any

class Region:
    """A parsed buffer argument: `count` items of `datatype`, seen as a stream of packed bytes."""

    nbytes: int
    count: int
    dense: bool
    signature: int  # names the element type; 0 for BYTE, PACKED and mixed types
    datatype: Any
    owner: object  # keeps the memory alive

class Block(Region):
    """Fresh, uninitialised, 64-byte aligned bytes. Writable through the buffer protocol."""

    def __init__(self, nbytes: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def region_of(spec: object, writable: bool) -> Region:
    """Parse any point-to-point buffer argument. A Region is returned as it is."""

def bytes_region(data: object) -> Region:
    """The bytes of a contiguous buffer."""

def joined_region(parts: Sequence[object]) -> Region:
    """Contiguous buffers, one after another, without copying them."""

def copy(source: Region, target: Region) -> None:
    """Copy all of the source's packed bytes to the start of the target."""
