"""The errors that the compiled engine raises."""

from mpiaio import errors
from mpiaio.callbacks import callbacks
from mpiaio.constants import LARGEST_TAG
from mpiaio.errors import MPIError


def delivered(error: BaseException) -> BaseException:
    """Note that an error is being given to the program, and not to a step of the library's own."""
    return callbacks.deliver_error(error)


def null_communicator() -> MPIError:
    detail = "it is null or was freed, or MPI is not initialized or was finalized"
    return MPIError(errors.ERR_COMM, detail)


def bad_rank(rank: int, size: int) -> MPIError:
    return MPIError(errors.ERR_RANK, f"rank {rank} is outside a group of {size}")


def bad_tag(tag: int) -> MPIError:
    return MPIError(errors.ERR_TAG, f"tag {tag} is outside 0 to {LARGEST_TAG}")
