"""The errors that the compiled engine raises."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio.constants import LARGEST_TAG
from mpiaio.errors import MPIError

if TYPE_CHECKING:
    from mpiaio.engine.endpoint import Endpoint

delivery_listeners: list[Callable[[BaseException], object]] = []


def delivered(error: BaseException) -> BaseException:
    """Note that an error is being given to the program, and not to a step of the library's own."""
    for listener in delivery_listeners:
        listener(error)
    return error


def null_communicator() -> MPIError:
    detail = "it is null or was freed, or MPI is not initialized or was finalized"
    return MPIError(errors.ERR_COMM, detail)


def bad_rank(rank: int, size: int) -> MPIError:
    return MPIError(errors.ERR_RANK, f"rank {rank} is outside a group of {size}")


def bad_tag(tag: int) -> MPIError:
    return MPIError(errors.ERR_TAG, f"tag {tag} is outside 0 to {LARGEST_TAG}")


def truncated(size: int, room: int, source: int, tag: int) -> MPIError:
    detail = f"{size} bytes from rank {source}, tag {tag}, do not fit a buffer of {room} bytes"
    return MPIError(errors.ERR_TRUNCATE, detail)


def overwritten(source: int) -> MPIError:
    detail = (
        f"the send buffer overlaps that of a receive request, and the message from rank {source} "
        "has overwritten it. Wait for that request first, or use two buffers or Sendrecv_replace"
    )
    return MPIError(errors.ERR_BUFFER, detail)


def out_of_memory(size: int) -> MPIError:
    return MPIError(errors.ERR_NO_MEM, f"no memory for a message of {size} bytes")


def peer_gone(peer: "Endpoint") -> MPIError:
    detail = f"rank {peer.rank} of job {peer.job} {'died' if peer.died else 'has finished'}"
    if peer.trouble:
        detail += f", or cannot be reached: {peer.trouble}"
    return MPIError(errors.ERR_PROC_FAILED, detail)
