"""Special ranks and tags."""

from typing import Final

ANY_SOURCE: Final = -1
ANY_TAG: Final = -1
PROC_NULL: Final = -2
ROOT: Final = -4
UNDEFINED: Final = -32766

LARGEST_TAG: Final = 2**31 - 1
