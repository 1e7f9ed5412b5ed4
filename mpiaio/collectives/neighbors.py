"""Neighbourhood collectives: one round. The slots are the blocks to receive, then to send."""

from collections.abc import Sequence

from mpiaio._binding import Layout, NeighborhoodBase, Schedule
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder
from mpiaio.collectives.context import CollectiveContext
from mpiaio.constants import PROC_NULL


def _call(
    name: str, layout: Layout, *, gathers: bool = False, objects: bool = False
) -> CollectiveCall:
    call = CollectiveCall(name, lambda builder: None, layout=layout, objects=objects)
    if gathers:  # every neighbour gets the same block
        call.send_layout = Layout.REPEATED
    return call


ALLGATHER = _call("Neighbor_allgather", Layout.EQUAL, gathers=True)
ALLGATHERV = _call("Neighbor_allgatherv", Layout.VECTOR, gathers=True)
ALLTOALL = _call("Neighbor_alltoall", Layout.EQUAL)
ALLTOALLV = _call("Neighbor_alltoallv", Layout.VECTOR)
ALLTOALLW = _call("Neighbor_alltoallw", Layout.TYPED)
ALLGATHER_OBJECTS = _call("neighbor_allgather", Layout.EQUAL, gathers=True, objects=True)
ALLTOALL_OBJECTS = _call("neighbor_alltoall", Layout.EQUAL, objects=True)


class Neighborhood(NeighborhoodBase):
    """A rank's neighbours, in the order of their blocks, and its schedules among them.

    Args:
        cartesian: The neighbours are the lower and the upper one of each dimension.
    """

    def __init__(
        self,
        coll: CollectiveContext,
        sources: Sequence[int],
        destinations: Sequence[int],
        cartesian: bool,
    ) -> None:
        super().__init__(coll, sources, destinations)
        self._cartesian = cartesian

    def build(self, call: CollectiveCall, root: int, size_class: int, op: int) -> Schedule:
        builder = ScheduleBuilder(self.coll.schedules, call, root, size_class, op)
        # The sends come first, so that they travel while the receives are posted.
        for slot, destination in enumerate(self.destinations, len(self.sources)):
            if destination != PROC_NULL:
                builder.send(slot, destination)
        for at in range(len(self.sources)):
            # In a periodic dimension of 1 or 2, both neighbours are one rank, so order decides.
            # Its first message goes downwards, and so belongs in this rank's upper slot.
            slot = at ^ 1 if self._cartesian else at
            if self.sources[slot] != PROC_NULL:
                builder.receive(slot, self.sources[slot])
        return builder.finish()
