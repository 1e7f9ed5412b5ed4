"""The private names of `mpi4py.MPI` that its Python parts and other libraries use."""

import itertools
from _thread import LockType, allocate_lock
from collections.abc import Hashable, Iterator
from typing import Any

from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm import contexts
from mpiaio.comm.comm import Comm, Intercomm, Intracomm
from mpiaio.comm.constructors import new_comm
from mpiaio.constants import LARGEST_TAG
from mpiaio.file.file import File
from mpiaio.objects.integers import IntegerHandles
from mpiaio.requests.status import Status
from mpiaio.runtime import process

__all__ = [
    "__pyx_capi__",
    "_addressof",
    "_comm_lock",
    "_comm_lock_table",
    "_commctx_inter",
    "_commctx_intra",
    "_handleof",
    "_set_abort_status",
    "_sizeof",
]

_HANDLE_SIZE = 4  # a C int
_POINTER_SIZE = 8

__pyx_capi__: dict[str, object] = {}  # mpi4py's C functions, which `namespace.publish` adds


def _set_abort_status(status: int) -> None:
    """Make this process's exit end the job with a status, unless it is 0."""
    process.set_abort_status(status)


def _comm_lock_table(comm: Comm) -> dict[Hashable, LockType]:
    """The locks that `_comm_lock` has made for a communicator."""
    return Comm._state_of(comm).cached("locks", dict)


def _comm_lock(comm: Comm, key: Hashable | None = None) -> LockType:
    """A lock for each communicator and key."""
    return _comm_lock_table(comm).setdefault(key, allocate_lock())


def _shadow(comm: Comm) -> tuple[CollectiveContext, int]:
    """The context of a communicator's hidden duplicate, and a fresh tag for it."""
    state = Comm._state_of(comm)
    coll = state.coll
    tags: Iterator[int] = state.cached("shadow tags", itertools.count)
    shadow = state.cached("shadow", lambda: coll.derived("shadow"))
    return shadow, next(tags) % LARGEST_TAG


def _commctx_intra(comm: Intracomm) -> tuple[Intracomm, int]:
    """A hidden duplicate and a tag, for one collective that is made of plain messages."""
    coll, tag = _shadow(comm)
    return comm._state.cached("shadow comm", lambda: new_comm(Intracomm, coll)), tag


def _commctx_inter(comm: Intercomm) -> tuple[Intercomm, int, Intracomm, bool]:
    """Like `_commctx_intra`, with a communicator of the local group and whether that is first."""
    coll, tag = _shadow(comm)
    duplicate, local = comm._state.cached(
        "shadow comms",
        lambda: (new_comm(Intercomm, coll), new_comm(Intracomm, coll.local_coll.fork())),
    )
    return duplicate, tag, local, contexts.is_first_side(coll)


def _sizeof(arg: Any) -> int:
    """The bytes at `_addressof`, for an object or its class."""
    cls = arg if isinstance(arg, type) else type(arg)
    if issubclass(cls, Status):
        return Status().tomemory().nbytes
    if issubclass(cls, File):
        return _POINTER_SIZE  # the word after its handle is 0
    if issubclass(cls, IntegerHandles):
        return _HANDLE_SIZE
    raise TypeError(f"expected an MPI object or class, got {cls.__name__}")


def _handleof(arg: Any) -> int:
    """An object's `handle` without its sign, or the address of a status."""
    if isinstance(arg, Status):
        return _addressof(arg)
    if not isinstance(arg, IntegerHandles):
        raise TypeError(f"expected an MPI object, got {type(arg).__name__}")
    return arg.handle % (1 << 8 * _HANDLE_SIZE)


def _addressof(arg: Any) -> int:
    """Where an object's C handle can be read, or the fields of a status."""
    if isinstance(arg, Status):
        import ctypes

        return ctypes.addressof(ctypes.c_char.from_buffer(arg.tomemory()))
    _handleof(arg)
    return id(arg) + object.__basicsize__
