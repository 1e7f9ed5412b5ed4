from collections.abc import Iterable

from mpiaio.datatypes.combiners import Combiner
from mpiaio.datatypes.type_state import TypeContents, TypeState
from mpiaio.datatypes.typerep import Typerep

def packed_int64s(values: Iterable[int]) -> bytes:
    """An array of int64, which is how the functions below take a sequence."""

def make_type(
    combiner: Combiner, given: tuple[object, ...], inputs: tuple[TypeState, ...]
) -> TypeState:
    """Call a constructor with a program's arguments, of which the new type keeps a copy."""

def build_type(contents: TypeContents) -> TypeState:
    """Make the type with these contents. Raises `ERR_COUNT` if a size or a bound overflows."""

def contiguous_type(count: int, old: TypeState) -> TypeState: ...
def vector_type(count: int, blocklength: int, stride: int, old: TypeState) -> TypeState: ...
def hvector_type(count: int, blocklength: int, stride: int, old: TypeState) -> TypeState: ...
def indexed_type(blocklengths: bytes | int, displacements: bytes, old: TypeState) -> TypeState:
    """Blocks at displacements in items. One integer gives all blocks that length."""

def struct_type(blocklengths: bytes | int, displacements: bytes, *olds: TypeState) -> TypeState:
    """Blocks at displacements in bytes, with a type for each or one for all."""

def resized_type(lb: int, extent: int, old: TypeState, typerep: Typerep | None = None) -> TypeState:
    """A type with these bounds. It has one item of `old`, or those that `typerep` lays out."""

def duplicate_type(old: TypeState) -> TypeState: ...
def subarray_type(
    sizes: bytes, subsizes: bytes, starts: bytes, order: int, old: TypeState
) -> TypeState: ...
def is_c_order(dimensions: int, order: int) -> bool:
    """Raises `ERR_ARG` for an array with no dimension, or an order that does not exist."""
