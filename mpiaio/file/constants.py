"""The largest offset, and the two file pointers."""

from enum import Enum
from typing import Final

LARGEST_OFFSET: Final = 2**63 - 1


class Pointer(Enum):
    """Where an access without an explicit offset takes place."""

    INDIVIDUAL = "individual"
    SHARED = "shared"
