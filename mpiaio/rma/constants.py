"""The numbers that name windows' attributes, flavors, assertions and lock types."""

from typing import Final

WIN_BASE: Final = 601
WIN_DISP_UNIT: Final = 602
WIN_SIZE: Final = 603
WIN_CREATE_FLAVOR: Final = 604
WIN_FLAVOR: Final = WIN_CREATE_FLAVOR
WIN_MODEL: Final = 605

WIN_FLAVOR_CREATE: Final = 1
WIN_FLAVOR_ALLOCATE: Final = 2
WIN_FLAVOR_DYNAMIC: Final = 3
WIN_FLAVOR_SHARED: Final = 4

WIN_SEPARATE: Final = 1
WIN_UNIFIED: Final = 2

MODE_NOCHECK: Final = 1 << 10
MODE_NOSTORE: Final = 1 << 11
MODE_NOPUT: Final = 1 << 12
MODE_NOPRECEDE: Final = 1 << 13
MODE_NOSUCCEED: Final = 1 << 14

LOCK_EXCLUSIVE: Final = 234
LOCK_SHARED: Final = 235
