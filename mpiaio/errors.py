"""The standard's error classes, and the exception that carries one."""

import operator
from typing import Any, Final

# Every known code, with those that the program adds.
class_of_code: Final[dict[int, int]] = {}
string_of_code: Final[dict[int, str]] = {}


def _standard(code: int, string: str) -> int:
    class_of_code[code] = code
    string_of_code[code] = string
    return code


SUCCESS: Final = _standard(0, "no error")
ERR_BUFFER: Final = _standard(1, "invalid buffer")
ERR_COUNT: Final = _standard(2, "invalid count")
ERR_TYPE: Final = _standard(3, "invalid datatype")
ERR_TAG: Final = _standard(4, "invalid tag")
ERR_COMM: Final = _standard(5, "invalid communicator")
ERR_RANK: Final = _standard(6, "invalid rank")
ERR_REQUEST: Final = _standard(7, "invalid request")
ERR_ROOT: Final = _standard(8, "invalid root")
ERR_GROUP: Final = _standard(9, "invalid group")
ERR_OP: Final = _standard(10, "invalid reduction operation")
ERR_TOPOLOGY: Final = _standard(11, "invalid topology")
ERR_DIMS: Final = _standard(12, "invalid dimensions")
ERR_ARG: Final = _standard(13, "invalid argument")
ERR_UNKNOWN: Final = _standard(14, "unknown error")
ERR_TRUNCATE: Final = _standard(15, "message truncated")
ERR_OTHER: Final = _standard(16, "other error")
ERR_INTERN: Final = _standard(17, "internal error")
ERR_PENDING: Final = _standard(18, "request still pending")
ERR_IN_STATUS: Final = _standard(19, "error code is in a status")
ERR_ACCESS: Final = _standard(20, "permission denied")
ERR_AMODE: Final = _standard(21, "invalid access mode")
ERR_ASSERT: Final = _standard(22, "invalid assertion")
ERR_BAD_FILE: Final = _standard(23, "invalid file name")
ERR_BASE: Final = _standard(24, "invalid base address")
ERR_CONVERSION: Final = _standard(25, "data conversion failed")
ERR_DISP: Final = _standard(26, "invalid displacement")
ERR_DUP_DATAREP: Final = _standard(27, "data representation already registered")
ERR_FILE_EXISTS: Final = _standard(28, "file exists")
ERR_FILE_IN_USE: Final = _standard(29, "file in use")
ERR_FILE: Final = _standard(30, "invalid file")
ERR_INFO_KEY: Final = _standard(31, "invalid info key")
ERR_INFO_NOKEY: Final = _standard(32, "no such info key")
ERR_INFO_VALUE: Final = _standard(33, "invalid info value")
ERR_INFO: Final = _standard(34, "invalid info object")
ERR_IO: Final = _standard(35, "input/output error")
ERR_KEYVAL: Final = _standard(36, "invalid attribute key")
ERR_LOCKTYPE: Final = _standard(37, "invalid lock type")
ERR_NAME: Final = _standard(38, "unknown service name")
ERR_NO_MEM: Final = _standard(39, "out of memory")
ERR_NOT_SAME: Final = _standard(40, "ranks disagree")
ERR_NO_SPACE: Final = _standard(41, "no space left")
ERR_NO_SUCH_FILE: Final = _standard(42, "no such file")
ERR_PORT: Final = _standard(43, "invalid port")
ERR_QUOTA: Final = _standard(44, "quota exceeded")
ERR_READ_ONLY: Final = _standard(45, "read-only file")
ERR_RMA_ATTACH: Final = _standard(46, "memory cannot be attached")
ERR_RMA_CONFLICT: Final = _standard(47, "conflicting window accesses")
ERR_RMA_RANGE: Final = _standard(48, "access outside the window")
ERR_RMA_SHARED: Final = _standard(49, "memory cannot be shared")
ERR_RMA_SYNC: Final = _standard(50, "wrong window synchronization")
ERR_SERVICE: Final = _standard(51, "invalid service name")
ERR_SIZE: Final = _standard(52, "invalid size")
ERR_SPAWN: Final = _standard(53, "spawn failed")
ERR_UNSUPPORTED_DATAREP: Final = _standard(54, "unsupported data representation")
ERR_UNSUPPORTED_OPERATION: Final = _standard(55, "unsupported operation")
ERR_WIN: Final = _standard(56, "invalid window")
ERR_RMA_FLAVOR: Final = _standard(57, "wrong kind of window")
ERR_PROC_ABORTED: Final = _standard(58, "process aborted")
ERR_VALUE_TOO_LARGE: Final = _standard(59, "value too large")
ERR_SESSION: Final = _standard(60, "invalid session")
ERR_ERRHANDLER: Final = _standard(61, "invalid error handler")
ERR_ABI: Final = _standard(62, "incompatible binary interface")
ERR_PROC_FAILED: Final = _standard(63, "process failed or finished")
ERR_PROC_FAILED_PENDING: Final = _standard(64, "possible sender failed")
ERR_REVOKED: Final = _standard(65, "communicator revoked")
ERR_LASTCODE: Final = _standard(0x3FFF, "last standard error code")


class MPIError(RuntimeError):
    """An MPI call failed. The exception compares and hashes as its error code.

    Args:
        code: An error class such as `ERR_RANK`, or a code from `Add_error_code`.
        detail: What went wrong, for people.
    """

    handled = False  # whether an error handler has had its turn

    def __init__(self, code: int = SUCCESS, detail: str = "") -> None:
        code = operator.index(code)
        super().__init__(code if code >= SUCCESS else ERR_UNKNOWN)
        self.detail = detail  # pickled with the instance's dictionary

    def __int__(self) -> int:
        return int(self.args[0])

    __index__ = __int__

    def __bool__(self) -> bool:
        return int(self) != SUCCESS

    def __hash__(self) -> int:
        return hash(int(self))

    def __eq__(self, other: object, /) -> bool:
        return int(self) == other

    def __lt__(self, other: Any, /) -> bool:
        return bool(int(self) < other)

    def __le__(self, other: Any, /) -> bool:
        return bool(int(self) <= other)

    def __gt__(self, other: Any, /) -> bool:
        return bool(int(self) > other)

    def __ge__(self, other: Any, /) -> bool:
        return bool(int(self) >= other)

    def __repr__(self) -> str:
        detail = f", {self.detail!r}" if self.detail else ""
        return f"MPI.Exception({int(self)}{detail})"

    def __str__(self) -> str:
        return self.error_string

    def Get_error_code(self) -> int:
        """Return the error code."""
        return self.error_code

    def Get_error_class(self) -> int:
        """Return the error class, such as `ERR_RANK`."""
        return self.error_class

    def Get_error_string(self) -> str:
        """Return the code's description, followed by what went wrong."""
        return self.error_string

    @property
    def error_code(self) -> int:
        """The error code."""
        return int(self)

    @property
    def error_class(self) -> int:
        """The error class, such as `ERR_RANK`."""
        return class_of_code.get(int(self), ERR_UNKNOWN)

    @property
    def error_string(self) -> str:
        """The code's description, followed by what went wrong."""
        string = string_of_code.get(int(self)) or f"error code {int(self)}"
        return f"{string}: {self.detail}" if self.detail else string


class MPIValueError(MPIError, ValueError):
    """An error in a buffer argument, which programs written for mpi4py catch as ValueError."""
