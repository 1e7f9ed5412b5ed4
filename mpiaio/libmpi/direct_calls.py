"""What the direct calls (direct.h) ask of Python."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mpiaio import MPI, errors
from mpiaio._binding import (
    Operation,
    PreparedCall,
    PublishedComm,
    barrier,
    bcast,
    everywhere,
    load_status,
    message_hooks,
    object_of,
    receive_blocking,
    reduce,
    store_status,
)
from mpiaio.collectives.allreduce import ALLREDUCE
from mpiaio.collectives.barrier import BARRIER
from mpiaio.collectives.bcast import BCAST
from mpiaio.collectives.reduce import REDUCE

# In the order of `Collective`. Each takes a collective context, items, an operation and a root.
PREPARERS: tuple[Callable[[Any, Any, int, int], PreparedCall[None]], ...] = (
    lambda coll, items, op, root: barrier(coll, BARRIER),
    lambda coll, items, op, root: bcast(coll, BCAST, items, root),
    lambda coll, items, op, root: reduce(coll, REDUCE, items, items, object_of(MPI.Op, op), root),
    lambda coll, items, op, root: everywhere(coll, ALLREDUCE, items, items, object_of(MPI.Op, op)),
)


def publish(handle: int) -> None:
    """The communicator's cache holds the record, and `Free` drops that."""
    comm = object_of(MPI.Comm, handle)
    state = comm._live()
    if not message_hooks:
        # Asking for the handle pins it, so it cannot come to mean another while this one lives.
        state.cached("published", lambda: PublishedComm(comm.handle, state.context, state.coll))


def comm_of(handle: int) -> MPI.Comm | None:
    with suppress(errors.MPIError):
        return object_of(MPI.Comm, handle)
    return None


def comm_with_context(handle: int, context_id: int) -> MPI.Comm | None:
    """The communicator of a request. It may have been freed, and its handle used again."""
    comm = comm_of(handle)
    return comm if comm is not None and comm._state.context.id == context_id else None


def finish(_site: int, operation: Operation[Any], address: int) -> int:
    status = load_status(address, True)
    try:
        receive_blocking(status, lambda: operation)
    finally:
        store_status(address, status)
    return MPI.SUCCESS
