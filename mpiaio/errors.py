"""The descriptions of the error classes, and the exception that carries one."""

# ruff: noqa: F403, F405

import operator
from itertools import pairwise
from typing import Any, Final, Self

from mpiaio import pickle_formats
from mpiaio.constants import *  # the rest of the package names the classes as `errors.ERR_RANK`

_JOB_ID_LENGTH: Final = 12

# Every known code, with those that the program adds.
string_of_code: Final[dict[int, str]] = {
    SUCCESS: "no error",
    ERR_BUFFER: "invalid buffer",
    ERR_COUNT: "invalid count",
    ERR_TYPE: "invalid datatype",
    ERR_TAG: "invalid tag",
    ERR_COMM: "invalid communicator",
    ERR_RANK: "invalid rank",
    ERR_REQUEST: "invalid request",
    ERR_ROOT: "invalid root",
    ERR_GROUP: "invalid group",
    ERR_OP: "invalid reduction operation",
    ERR_TOPOLOGY: "invalid topology",
    ERR_DIMS: "invalid dimensions",
    ERR_ARG: "invalid argument",
    ERR_UNKNOWN: "unknown error",
    ERR_TRUNCATE: "message truncated",
    ERR_OTHER: "other error",
    ERR_INTERN: "internal error",
    ERR_PENDING: "request still pending",
    ERR_IN_STATUS: "error code is in a status",
    ERR_ACCESS: "permission denied",
    ERR_AMODE: "invalid access mode",
    ERR_ASSERT: "invalid assertion",
    ERR_BAD_FILE: "invalid file name",
    ERR_BASE: "invalid base address",
    ERR_CONVERSION: "data conversion failed",
    ERR_DISP: "invalid displacement",
    ERR_DUP_DATAREP: "data representation already registered",
    ERR_FILE_EXISTS: "file exists",
    ERR_FILE_IN_USE: "file in use",
    ERR_FILE: "invalid file",
    ERR_INFO_KEY: "invalid info key",
    ERR_INFO_NOKEY: "no such info key",
    ERR_INFO_VALUE: "invalid info value",
    ERR_INFO: "invalid info object",
    ERR_IO: "input/output error",
    ERR_KEYVAL: "invalid attribute key",
    ERR_LOCKTYPE: "invalid lock type",
    ERR_NAME: "unknown service name",
    ERR_NO_MEM: "out of memory",
    ERR_NOT_SAME: "ranks disagree",
    ERR_NO_SPACE: "no space left",
    ERR_NO_SUCH_FILE: "no such file",
    ERR_PORT: "invalid port",
    ERR_QUOTA: "quota exceeded",
    ERR_READ_ONLY: "read-only file",
    ERR_RMA_ATTACH: "memory cannot be attached",
    ERR_RMA_CONFLICT: "conflicting window accesses",
    ERR_RMA_RANGE: "access outside the window",
    ERR_RMA_SHARED: "memory cannot be shared",
    ERR_RMA_SYNC: "wrong window synchronization",
    ERR_SERVICE: "invalid service name",
    ERR_SIZE: "invalid size",
    ERR_SPAWN: "spawn failed",
    ERR_UNSUPPORTED_DATAREP: "unsupported data representation",
    ERR_UNSUPPORTED_OPERATION: "unsupported operation",
    ERR_WIN: "invalid window",
    ERR_RMA_FLAVOR: "wrong kind of window",
    ERR_PROC_ABORTED: "process aborted",
    ERR_VALUE_TOO_LARGE: "value too large",
    ERR_SESSION: "invalid session",
    ERR_ERRHANDLER: "invalid error handler",
    ERR_ABI: "incompatible binary interface",
    ERR_PROC_FAILED: "process failed or finished",
    ERR_PROC_FAILED_PENDING: "possible sender failed",
    ERR_REVOKED: "communicator revoked",
    ERR_LASTCODE: "last standard error code",
}
class_of_code: Final[dict[int, int]] = {code: code for code in string_of_code}


class MPIError(RuntimeError):
    """An MPI call failed. The exception compares and hashes as its error code.

    Args:
        code: An error class such as `ERR_RANK`, or a code from `Add_error_code`.
        detail: What went wrong, for people.
    """

    handled = False  # whether an error handler has had its turn

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # As with OSError, the code chooses the subclass.
        if cls is MPIError:
            code = arguments[0] if arguments else keywords.get("code", SUCCESS)
            cls = _SUBCLASSES.get(operator.index(code), cls)
        return super().__new__(cls, *arguments, **keywords)

    def __init__(self, code: int = SUCCESS, detail: str = "") -> None:
        code = operator.index(code)
        super().__init__(code if code >= SUCCESS else ERR_UNKNOWN)
        self.detail = detail  # pickled with the instance's dictionary

    def __reduce__(self) -> tuple[Any, ...]:
        fields = pickle_formats.stamped(vars(self))
        fields.pop("handled", None)  # wherever the copy is raised, no handler has seen it
        return type(self), self.args, fields

    def __setstate__(self, state: dict[str, Any] | None, /) -> None:
        fields, is_old = pickle_formats.unstamped(state or {})
        if is_old:
            self.args = (pickle_formats.upgraded_error(self.args[0]), *self.args[1:])
            if type(self) in (MPIError, *_SUBCLASSES.values()):
                self.__class__ = _SUBCLASSES.get(self.args[0], MPIError)
        super().__setstate__(fields)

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
        return f"MPI.Exception({int(self)}{detail})"  # which makes the subclass for its code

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


class ProcessFailed(MPIError):
    """A call needs a process that has died or finished.

    Its class is `ERR_PROC_FAILED`, or `ERR_PROC_FAILED_PENDING` if the request is still active.

    Attributes:
        ranks: Those of the call's possible peers that are known to be gone, as the call numbers
            them. `Comm.Get_failed` also has the ones that this call did not need.
    """

    ranks: tuple[int, ...] = ()

    def __init__(self, code: int = ERR_PROC_FAILED, detail: str = "") -> None:
        super().__init__(code, detail)


class Revoked(MPIError):
    """Some rank has revoked the communicator. Its class is `ERR_REVOKED`."""

    def __init__(self, code: int = ERR_REVOKED, detail: str = "") -> None:
        super().__init__(code, detail)


_SUBCLASSES: Final[dict[int, Any]] = {
    ERR_PROC_FAILED: ProcessFailed,
    ERR_PROC_FAILED_PENDING: ProcessFailed,
    ERR_REVOKED: Revoked,
}


def processes_named(detail: str) -> set[tuple[str, int]]:
    """The job and rank of each process whose end an error tells of.

    Only the text has them, once another rank has passed the error on.
    """
    named = set()
    for before, after in pairwise(detail.split(" of job ")):
        if (rank := before.rpartition("rank ")[2]).isdecimal():
            named.add((after[:_JOB_ID_LENGTH], int(rank)))
    return named


class MPIValueError(MPIError, ValueError):
    """An error in a buffer argument, which programs written for mpi4py catch as ValueError."""


class ContentsError(MPIValueError):
    """`ERR_TYPE` for what an array holds."""

    def __init__(self, code: int = ERR_TYPE, detail: str = "") -> None:
        super().__init__(code, detail)


class CallbackFailed(MPIError):
    """A callback in C or Fortran has returned this error code, so there is no traceback to show."""


def null_communicator() -> MPIError:
    detail = "it is null or was freed, or MPI is not initialized or was finalized"
    return MPIError(ERR_COMM, detail)


def bad_rank(rank: int, size: int) -> MPIError:
    return MPIError(ERR_RANK, f"rank {rank} is outside a group of {size}")


def bad_root(root: int, size: int, is_inter: bool) -> MPIError:
    if is_inter:
        detail = f"root {root} is not ROOT, PROC_NULL or in the remote group of {size}"
        return MPIError(ERR_ROOT, detail)
    return MPIError(ERR_ROOT, f"root {root} is outside a group of {size}")


def bad_tag(tag: int) -> MPIError:
    return MPIError(ERR_TAG, f"tag {tag} is outside 0 to {LARGEST_TAG}")
