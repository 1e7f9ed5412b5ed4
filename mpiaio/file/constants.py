"""Access modes, the origins of a seek, and the two file pointers."""

from enum import Enum
from typing import Final

MODE_CREATE: Final = 1
MODE_RDONLY: Final = 2
MODE_WRONLY: Final = 4
MODE_RDWR: Final = 8
MODE_DELETE_ON_CLOSE: Final = 16
MODE_UNIQUE_OPEN: Final = 32
MODE_EXCL: Final = 64
MODE_APPEND: Final = 128
MODE_SEQUENTIAL: Final = 256

SEEK_SET: Final = 600
SEEK_CUR: Final = 602
SEEK_END: Final = 604

DISPLACEMENT_CURRENT: Final = -54278278
DISP_CUR: Final = DISPLACEMENT_CURRENT

MAX_DATAREP_STRING: Final = 128

LARGEST_OFFSET: Final = 2**63 - 1


class Pointer(Enum):
    """Where an access without an explicit offset takes place."""

    INDIVIDUAL = "individual"
    SHARED = "shared"
