"""The classes that a type map is made of. docs/design/datatypes.md says how they fit together."""

from typing import NamedTuple

from mpiaio._binding import TypeState

__all__ = ["Scalar", "TypeState"]


class Scalar(NamedTuple):
    """The kind of value that an elementary type holds."""

    # As in NumPy: i, u, f, c, b (logical), S or U. Also bf (bfloat), q and cq (real and complex
    # binary128), and x (uninterpreted bytes).
    kind: str
    typechar: str
    typestr: str
    code: str  # what `tocode` gives
