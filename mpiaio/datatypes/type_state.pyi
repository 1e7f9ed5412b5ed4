from collections.abc import Iterable
from typing import Self, final

from mpiaio.datatypes.buffer_descriptor import CommittedType
from mpiaio.datatypes.combiners import Combiner
from mpiaio.datatypes.named import Scalar
from mpiaio.datatypes.typerep import Typerep
from mpiaio.objects.attributes import AttributeTable
from mpiaio.objects.handle_table import BoundHandle

@final
class TypeContents:
    """The constructor that made a type, and its arguments: the standard's envelope and contents."""

    combiner: Combiner
    arguments: tuple[int | bytes, ...]  # a sequence is an array of int64
    inputs: tuple[TypeState, ...]
    length: int  # of each sequence

    def numbers(self, positions: list[int | None]) -> list[int]:
        """The arguments at these positions, as one flat list. None stands for `length`."""

    def _replace(self, inputs: Iterable[TypeState]) -> TypeContents:
        """The same call on other types."""

@final
class TypeState:
    """A type map, kept as two trees: `typerep` says where bytes lie, `parts` what they mean."""

    typerep: Typerep
    lb: int
    alignment: int
    scalar: Scalar | None  # for an elementary type, which has no parts
    element: TypeState | None  # the one predefined type that it is made of
    element_count: int
    external_size: int
    signature: int
    contents: TypeContents | None  # None for a named type
    is_committed: bool
    has_large_counts: bool  # C made it with the large-count form of a constructor
    name: str
    attributes: AttributeTable | None

    def __init__(self, typerep: Typerep, alignment: int = 1) -> None: ...
    def commit(self, private_handle: object) -> CommittedType:
        """Commit the type, and say which `Datatype` its buffer descriptors will refer to.

        They need one that the program cannot free. A type that only had `is_committed` set gets
        one when it is first used on data.
        """

    def committed_type(self) -> CommittedType:
        """What buffer descriptors know of the type. Raises `ERR_TYPE` unless it is committed."""

    @property
    def committed(self) -> CommittedType | None:
        """`committed_type`, or None."""

    @property
    def parts(self) -> list[tuple[int, TypeState]]:
        """The types that it consists of, in packed order, with their counts."""

    def add_handle(self) -> None:
        """Count one more handle that the program has to free."""

    def drop_handle(self) -> bool:
        """Count one handle less, and return whether it was the last."""

    def add_part(self, count: int, part: TypeState) -> None:
        """While making the type: `count` items of another one come next in the packed bytes."""

class BaseDatatype(BoundHandle):
    """The compiled part of `Datatype`."""

    def _derive(self, combiner: Combiner, *arguments: object) -> Self:
        """Call a constructor on this type."""

    def _move_packed(
        self, data: object, packed: object, position: int, unpacking: bool, swap_width: int
    ) -> int:
        """Pack or unpack all the items of `data`, and return the position after them.

        With a `swap_width` above 1, numbers of that width are big-endian in `packed`. The rarer
        forms of buffers, and wrong ones, go to the methods `_items_in` and `_bytes_at`.
        """

    @property
    def size(self) -> int: ...
    @property
    def extent(self) -> int: ...
    @property
    def lb(self) -> int: ...
