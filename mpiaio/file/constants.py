"""Limits, and the two file pointers."""

from enum import Enum
from typing import Final

LARGEST_OFFSET: Final = 2**63 - 1
BRIEF: Final = 256 << 10  # bytes that are sooner copied than handed to a worker or an aggregator


class Pointer(Enum):
    """Where an access without an explicit offset takes place."""

    INDIVIDUAL = "individual"
    SHARED = "shared"
