"""Names for the kinds of buffer argument, for annotations."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from mpiaio.datatypes.sentinels import BottomType, InPlaceType

# Anything with the buffer protocol, DLPack or the CUDA array interface. Before Python 3.12, no
# static type says so.
Buffer: TypeAlias = Any
Bottom: TypeAlias = BottomType | None
InPlace: TypeAlias = InPlaceType | None

BufSpec: TypeAlias = Buffer | Sequence[Any]  # [buffer, count, datatype]
BufSpecB: TypeAlias = Buffer | Sequence[Any]  # [buffer, count for each rank, datatype]
BufSpecV: TypeAlias = Buffer | Sequence[Any]  # [buffer, counts, displacements, datatype]
BufSpecW: TypeAlias = Sequence[Any]  # [buffer, counts, displacements in bytes, datatypes]
TargetSpec: TypeAlias = int | Sequence[Any]  # [displacement, count, datatype]
