"""Constants that stand in for a buffer."""

from typing import ClassVar, Final, SupportsIndex, final

from mpiaio._binding import Span
from mpiaio.constants import SPECIAL_ADDRESSES


class _Sentinel(Span):
    """An empty buffer at an address with a special meaning. It equals that address."""

    __slots__ = ()
    _name: ClassVar[str]

    def __init__(self) -> None:
        self._point_at(SPECIAL_ADDRESSES[self._name], 0, False, None)

    def __int__(self) -> int:
        return self._address

    def __bool__(self) -> bool:
        return self._address != 0

    def __hash__(self) -> int:
        return hash(self._address)

    def __eq__(self, other: object, /) -> bool:
        if isinstance(other, _Sentinel):
            return self._address == other._address
        return self._address == other if isinstance(other, SupportsIndex) else NotImplemented

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name


@final
class BottomType(_Sentinel):
    """The type of `BOTTOM`, the buffer for a datatype whose displacements are addresses."""

    __slots__ = ()
    _name = "BOTTOM"

    def __index__(self) -> int:
        return 0


@final
class InPlaceType(_Sentinel):
    """The type of `IN_PLACE`, with which a collective's input and output share one buffer."""

    __slots__ = ()
    _name = "IN_PLACE"


@final
class BufferAutomaticType(_Sentinel):
    """The type of `BUFFER_AUTOMATIC`, with which buffered sends allocate what they need."""

    __slots__ = ()
    _name = "BUFFER_AUTOMATIC"


BOTTOM: Final = BottomType()
IN_PLACE: Final = InPlaceType()
BUFFER_AUTOMATIC: Final = BufferAutomaticType()
