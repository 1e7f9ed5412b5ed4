"""Loading pickles whose constants had other values.

Most MPI objects are pickled by name, or by values that have never changed. Statuses and exceptions
hold ranks and error codes, which release 0.1.0 numbered in its own way. Their state now says which
format it has, so a state that does not say is known to be one of that release.
"""

from collections.abc import Mapping
from typing import Any, Final

from mpiaio import constants

_FORMAT_KEY: Final = "mpiaio format"  # which no attribute can be called
_FORMAT: Final = 2

_OLD_RANKS: Final = {-1: constants.ANY_SOURCE, -2: constants.PROC_NULL, -4: constants.ROOT}
_OLD_LASTCODE: Final = 0x3FFF
# In the order of their values, from 1.
_OLD_ERROR_CLASSES: Final = """
    BUFFER COUNT TYPE TAG COMM RANK REQUEST ROOT GROUP OP TOPOLOGY DIMS ARG UNKNOWN TRUNCATE
    OTHER INTERN PENDING IN_STATUS ACCESS AMODE ASSERT BAD_FILE BASE CONVERSION DISP DUP_DATAREP
    FILE_EXISTS FILE_IN_USE FILE INFO_KEY INFO_NOKEY INFO_VALUE INFO IO KEYVAL LOCKTYPE NAME
    NO_MEM NOT_SAME NO_SPACE NO_SUCH_FILE PORT QUOTA READ_ONLY RMA_ATTACH RMA_CONFLICT RMA_RANGE
    RMA_SHARED RMA_SYNC SERVICE SIZE SPAWN UNSUPPORTED_DATAREP UNSUPPORTED_OPERATION WIN
    RMA_FLAVOR PROC_ABORTED VALUE_TOO_LARGE SESSION ERRHANDLER ABI PROC_FAILED
    PROC_FAILED_PENDING REVOKED
"""


def stamped(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The state to pickle for these fields."""
    return {**fields, _FORMAT_KEY: _FORMAT}


def unstamped(state: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The fields of a pickled state, and whether their constants need upgrading."""
    fields = dict(state)
    return fields, fields.pop(_FORMAT_KEY, None) is None


def upgraded_rank(rank: int) -> int:
    return _OLD_RANKS.get(rank, rank)


def upgraded_error(code: int) -> int:
    """The codes that a program adds keep their distance from `ERR_LASTCODE`."""
    names = _OLD_ERROR_CLASSES.split()
    if 1 <= code <= len(names):
        return int(getattr(constants, f"ERR_{names[code - 1]}"))
    if _OLD_LASTCODE <= code < constants.ERR_LASTCODE:
        return code - _OLD_LASTCODE + constants.ERR_LASTCODE
    return code


def status_fields(state: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a pickled status, with today's constants."""
    fields, is_old = unstamped(state)
    if is_old:
        for name, upgraded in (("source", upgraded_rank), ("error", upgraded_error)):
            if name in fields:
                fields[name] = upgraded(fields[name])
    return fields
