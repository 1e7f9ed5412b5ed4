from collections.abc import Sequence
from typing import Any, Literal, final

from mpiaio.datatypes.typerep import Typerep

@final
class CommittedType:
    """What the compiled code needs of a committed datatype."""

    typerep: Typerep
    signature: int
    datatype: Any

    def __init__(self, typerep: Typerep, signature: int, datatype: Any) -> None: ...

class BufferDescriptor:
    """A parsed buffer argument: `count` items of `datatype`, seen as a stream of packed bytes."""

    nbytes: int
    count: int
    dense: bool  # the packed bytes are the memory at `address`
    signature: int  # names the element type; 0 for BYTE, PACKED and mixed types
    contents: int  # what the array holds, and in which order: see core/contents.h
    shape: tuple[int, ...] | None  # of the array, if `contents` has an order
    datatype: Any  # stays valid when the program frees its own handle
    owner: object  # keeps the memory alive
    committed: CommittedType

    @property
    def address(self) -> int: ...
    @property
    def mislabelled(self) -> bool:
        """Whether the array has elements of its own, and they are not the datatype's."""

    @property
    def fortran(self) -> bool:
        """Whether `contents` says that the array is in Fortran order."""

    def mark(self, held: int, shape: tuple[int, ...], fortran: bool, nbytes: int) -> None:
        """Set `contents`, from the signature, shape, order and size of the array that it is in."""

    def wait_for_producer(self) -> None:
        """If it is on a GPU, wait for the work queued on it. Parsing does, so this is for reuse."""

    def slice(self, first: int, count: int) -> BufferDescriptor:
        """Some of the items."""

    def part(self, offset: int, nbytes: int) -> BufferDescriptor:
        """Some of the packed bytes, as BYTE."""

    def retyped(self, offset: int, count: int, committed: CommittedType) -> BufferDescriptor:
        """The packed bytes from `offset`, taken as the packed form of other items."""

    def scratch(self, count: int) -> Block:
        """New memory for the packed form of `count` such items."""

    def snapshot(self) -> Block:
        """A copy of the packed bytes, with the same items and contents."""

    def __buffer__(self, flags: int, /) -> memoryview:
        """The bytes of a dense descriptor."""

class Block(BufferDescriptor):
    """Fresh, uninitialised bytes, from 1 KiB on at a cache line. Writable as a buffer."""

    def __init__(self, nbytes: int) -> None: ...

@final
class Slice(BufferDescriptor):
    """The packed bytes of the descriptor that is its `owner`, from `skipped` on."""

    skipped: int

@final
class Swapped(BufferDescriptor):
    """The descriptor that is its `owner`, with each group of `width` bytes reversed."""

    width: int
    labelled: bool  # the program gave a datatype, and so expects mpi4py's unconverted bytes

    def __init__(self, inner: BufferDescriptor, width: int) -> None: ...

def desc_at(address: int, count: int, committed: CommittedType, owner: object) -> BufferDescriptor:
    """Items laid out from an address, which is not checked."""

def packed_block(count: int, committed: CommittedType) -> Block:
    """New memory for the packed form of `count` items."""

def bytes_desc(data: object) -> BufferDescriptor:
    """The bytes of a contiguous buffer."""

def joined_desc(parts: Sequence[object]) -> BufferDescriptor:
    """Contiguous buffers, one after another, without copying them."""

def may_overlap(one: BufferDescriptor, other: BufferDescriptor) -> bool:
    """False if they surely share no byte. It tells columns of one array apart, but not lists."""

def copy(source: BufferDescriptor, target: BufferDescriptor) -> None:
    """Copy all of the source's packed bytes to the start of the target. They may overlap."""

def decode_contents(contents: int) -> tuple[int, int, bool]:
    """The signatures of the array and of its label, and whether it is in Fortran order."""

def find_clash(one: int, other: int) -> Literal["elements", "orders"] | None:
    """In what two descriptors' contents differ, such that a copy would garble the values."""
