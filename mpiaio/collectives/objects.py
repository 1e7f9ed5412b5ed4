"""Collectives that move Python objects: the schedules of the buffer forms, on pickles of any size.

Results are unpickled by whoever reads them. They never share memory with the caller's objects,
so what a rank keeps for itself is always a snapshot.
"""

from collections.abc import Callable, Iterable
from typing import Any

from mpiaio import _binding
from mpiaio._binding import NO_OP, NO_ROOT, BufferDescriptor, Operation, Schedule, ScheduleRun
from mpiaio.collectives import allgather, alltoall, bcast, gather, scatter
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.neighbors import Neighborhood


class ObjectCalls:
    """The calls, with one way to pickle. `label` makes their names, for error messages.

    Without `snapshot`, a call may read its objects until it completes.
    """

    def __init__(
        self,
        encode: Callable[[Any, bool], BufferDescriptor],
        decode: Callable[[Any], Any],
        label: str = "{}",
    ) -> None:
        self._encode = encode
        self._decode = decode
        self._bcast = CollectiveCall(label.format("bcast"), bcast.write, objects=True)
        self._gather = CollectiveCall(label.format("gather"), gather.write, objects=True)
        self._scatter = CollectiveCall(label.format("scatter"), scatter.write, objects=True)
        self._allgather = CollectiveCall(label.format("allgather"), allgather.write, objects=True)
        self._alltoall = CollectiveCall(label.format("alltoall"), alltoall.write, objects=True)

    def bcast(
        self, coll: CollectiveContext, obj: object, root: int, snapshot: bool
    ) -> Operation[Any]:
        is_root, is_served = coll.role(root)
        slots = [self._encode(obj, snapshot or is_served) if is_root else None]
        schedule = coll.schedules[self._bcast, root, 0, NO_OP]
        return _run(coll, schedule, slots, self._first if is_served else _nothing)

    def gather(
        self, coll: CollectiveContext, obj: object, root: int, snapshot: bool
    ) -> Operation[list[Any] | None]:
        is_root, is_served = coll.role(root)
        slots = [self._encode(obj, snapshot or is_root) if is_served else None]
        if is_root:
            slots += [None] * coll.partners
        schedule = coll.schedules[self._gather, root, 0, NO_OP]
        return _run(coll, schedule, slots, self._all_but_first if is_root else _nothing)

    def scatter(
        self, coll: CollectiveContext, objs: Iterable[object] | None, root: int, snapshot: bool
    ) -> Operation[Any]:
        is_root, is_served = coll.role(root)
        slots: list[BufferDescriptor | None] = [None]
        if is_root:
            slots += self._each(objs, coll.partners, snapshot, coll.rank if is_served else None)
        schedule = coll.schedules[self._scatter, root, 0, NO_OP]
        return _run(coll, schedule, slots, self._first if is_served else _nothing)

    def allgather(
        self, coll: CollectiveContext, obj: object, snapshot: bool
    ) -> Operation[list[Any]]:
        slots = [self._encode(obj, snapshot or coll.remote is None), *[None] * coll.partners]
        schedule = coll.schedules[self._allgather, NO_ROOT, 0, NO_OP]
        return _run(coll, schedule, slots, self._all_but_first)

    def alltoall(
        self, coll: CollectiveContext, objs: Iterable[object] | None, snapshot: bool
    ) -> Operation[list[Any]]:
        kept = coll.rank if coll.remote is None else None
        outgoing = self._each(objs, coll.partners, snapshot, kept)
        schedule = coll.schedules[self._alltoall, NO_ROOT, 0, NO_OP]
        return self._exchange(coll, schedule, coll.partners, outgoing)

    def neighbor_allgather(
        self, around: Neighborhood, obj: object, snapshot: bool
    ) -> Operation[list[Any]]:
        outgoing = [self._encode(obj, snapshot)] * len(around.destinations)
        schedule = around.schedule("neighbor_allgather", objects=True)
        return self._exchange(around.coll, schedule, len(around.sources), outgoing)

    def neighbor_alltoall(
        self, around: Neighborhood, objs: Iterable[object] | None, snapshot: bool
    ) -> Operation[list[Any]]:
        outgoing = self._each(objs, len(around.destinations), snapshot, None)
        schedule = around.schedule("neighbor_alltoall", objects=True)
        return self._exchange(around.coll, schedule, len(around.sources), outgoing)

    def _exchange(
        self,
        coll: CollectiveContext,
        schedule: Schedule,
        incoming: int,
        outgoing: list[BufferDescriptor],
    ) -> Operation[list[Any]]:
        def read(slots: list[Any]) -> list[Any]:
            return [None if slot is None else self._decode(slot) for slot in slots[:incoming]]

        return _run(coll, schedule, [*[None] * incoming, *outgoing], read)

    def _each(
        self, objs: Iterable[object] | None, count: int, snapshot: bool, kept: int | None
    ) -> list[BufferDescriptor]:
        items = [None] * count if objs is None else list(objs)
        if len(items) != count:
            raise ValueError(f"expecting {count} items, one for each rank, but got {len(items)}")
        return [self._encode(item, snapshot or at == kept) for at, item in enumerate(items)]

    def _first(self, slots: list[Any]) -> Any:
        return self._decode(slots[0])

    def _all_but_first(self, slots: list[Any]) -> list[Any]:
        return [self._decode(slot) for slot in slots[1:]]


PICKLED = ObjectCalls(_binding.encode, _binding.decode)


def _nothing(slots: list[Any]) -> None:
    """The result on a rank that gets none."""


def _run(
    coll: CollectiveContext, schedule: Schedule, slots: list[Any], read: Callable[[list[Any]], Any]
) -> Operation[Any]:
    run: ScheduleRun[Any] = ScheduleRun(coll, schedule, slots)
    run.decode = read
    return run.start()
