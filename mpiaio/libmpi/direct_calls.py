"""What the direct calls (direct.h) ask of Python."""

from collections.abc import Callable
from typing import Any

from mpiaio import MPI
from mpiaio._binding import (
    Operation,
    PreparedCall,
    barrier,
    bcast,
    everywhere,
    load_status,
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


def finish(_site: int, operation: Operation[Any], address: int) -> int:
    status = load_status(address, True)
    try:
        receive_blocking(status, lambda: operation)
    finally:
        store_status(address, status)
    return MPI.SUCCESS
