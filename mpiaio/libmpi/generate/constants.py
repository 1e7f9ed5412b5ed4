"""The constants of mpi.h and mpif.h, by their names without "MPI_"."""

from mpiaio import constants

_ONLY_IN_PYTHON = (
    "LARGEST_TAG HANDLE_INDEX_MASK WIN_FLAVOR ORDER_F DISP_CUR UNWEIGHTED WEIGHTS_EMPTY"
)
_HANDLE_ALIASES = {"LONG_LONG_INT": "LONG_LONG", "C_FLOAT_COMPLEX": "C_COMPLEX", "2INT": "INT_INT"}
# By bits 26 to 29 of a handle.
_HANDLE_TYPES = {0: "File", 1: "Comm", 2: "Group", 3: "Datatype", 5: "Errhandler", 6: "Op"}
_HANDLE_TYPES |= {7: "Info", 8: "Win", 11: "Request", 14: "Session"}


def integers() -> dict[str, int]:
    values = {
        name: value
        for name, value in vars(constants).items()
        if type(value) is int and name not in _ONLY_IN_PYTHON.split()
    }
    del values["COMPILED_MAX_PORT_NAME"]
    return values | {"MAX_PORT_NAME": constants.COMPILED_MAX_PORT_NAME}


def handles() -> dict[str, int]:
    """Without their signs."""
    values = dict(constants.PREDEFINED_HANDLES)
    values |= {alias: values[name] for alias, name in _HANDLE_ALIASES.items()}
    del values["INT_INT"]
    return values


def c_type_of(name: str, handle: int) -> str:
    return (
        "MPI_Message" if name.startswith("MESSAGE") else f"MPI_{_HANDLE_TYPES[handle >> 26 & 15]}"
    )


# These have an MPIX_ name too.
EXTENSIONS = ("ERR_PROC_FAILED", "ERR_PROC_FAILED_PENDING", "ERR_REVOKED")
