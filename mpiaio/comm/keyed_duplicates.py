"""The contexts of `Dup(key=...)`, whose ids come from the key and not from an order of calls."""

import itertools
import operator
from typing import Any, SupportsIndex
from weakref import WeakValueDictionary

from mpiaio import errors
from mpiaio._binding import Context, Operation
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm import contexts
from mpiaio.comm.state import CommState
from mpiaio.engine.context_ids import derive_id
from mpiaio.runtime import process

Key = str | bytes | SupportsIndex | tuple["Key", ...]


def _canonical(key: object) -> object:
    """A value that `derive_id` mixes alike in all processes exactly if their keys are equal."""
    if isinstance(key, str):
        return key
    if isinstance(key, bytes):
        return "bytes", key
    if isinstance(key, tuple):
        return "tuple", *map(_canonical, key)
    if isinstance(key, SupportsIndex):
        return operator.index(key)
    raise TypeError(
        "a key must be the same in every process: a string, bytes, an integer or a tuple of "
        f"these, not {type(key).__name__}"
    )


class _KeyedDuplicates:
    """The keyed duplicates of one communicator, for as long as it lasts.

    No rank waits for the others to make a duplicate, even in a job that outlives its ranks, since
    they may ask in another order. A rank that gives up before it has made one can revoke only the
    parent, so that must end the waits on the duplicates too.
    """

    def __init__(self, parent: CollectiveContext) -> None:
        self._parent = parent
        self._repeats: contexts.Repeats = {}
        made: WeakValueDictionary[int, Context] = WeakValueDictionary()

        def revoke_all(watch: Operation[Any]) -> None:
            if isinstance(watch.error, errors.Revoked):
                for reference in made.valuerefs():  # a copy, since other threads may add more
                    if (context := reference()) is not None:
                        context.revoke()

        self._made, self._watch = made, contexts.watch_revocation(parent)
        self._watch.notify(revoke_all)

    def __del__(self) -> None:
        if not process.is_finalized():
            self._watch.cancel()

    def make(self, call: int) -> CollectiveContext:
        repeat = next(self._repeats.setdefault(call, itertools.count()))
        coll = CollectiveContext(derive_id(call, repeat), self._parent.membership)
        self._made[coll.id] = coll.context
        if self._parent.context.is_revoked:
            coll.context.revoke()  # another thread's `revoke_all` may have missed it
            raise errors.Revoked()
        return coll


def keyed_coll(parent: CommState, key: Key) -> CollectiveContext:
    """The n-th call with a key gives the same context on every rank."""
    call = derive_id(parent.coll.id, "key", _canonical(key))
    return parent.cached("keyed duplicates", lambda: _KeyedDuplicates(parent.coll)).make(call)
