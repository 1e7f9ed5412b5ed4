"""A live window: its memory, its first links, and its end."""

import contextlib
from collections.abc import Sequence
from typing import Final

from mpiaio import errors
from mpiaio._binding import Origin, Target, start
from mpiaio.collectives import barrier, inner
from mpiaio.collectives.agreement import is_known_broken, vote_among_survivors, write_vote
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.memory import buffer
from mpiaio.rma import checks

_MOST_LINKS_IN_ADVANCE: Final = 64
_FENCE: Final = CollectiveCall(inner.LABEL.format("barrier"), barrier.write)
_LEAVE: Final = CollectiveCall("Win.Free", write_vote, sized=True, exact=True)


class Window(Origin):
    __slots__ = ("flavor",)

    def __init__(self, coll: CollectiveContext, flavor: int, targets: Sequence[Target]) -> None:
        super().__init__(coll, _FENCE, targets, checks)
        self.flavor = flavor

    async def begin_serving(self) -> None:
        """The last step of its construction. If any part is served, all ranks have reached it."""
        own = self.targets[self.rank]
        if own.size > 0:
            self.attach(own.base, own.size, own.elements or Elements(), own.owner)
        self.open()
        # Serving needs no GIL, but accepting a link does. So the links are made while all ranks
        # are here: also to those that map this part, which a served unlock may have to wake.
        # A rank that has ended already fails only the calls that need it.
        if self.serves:
            is_small = self.size - 1 <= _MOST_LINKS_IN_ADVANCE
            with contextlib.suppress(errors.MPIError):
                await (self.connect() if is_small else inner.barrier(self.coll))

    def memory_of(self, rank: int) -> tuple[buffer, int]:
        """A rank's part, which is empty if this process does not map it, and its `disp_unit`."""
        target, memory = self.target(rank), buffer()
        if target.is_direct:
            memory._point_at(target.base, target.size, False, target.owner)
        return memory, target.disp_unit

    def check_freeable(self) -> None:
        self.check_no_epoch("Free", exposure_too=True)
        self.check_fence_ended("Free")

    async def free(self) -> None:
        is_broken = is_known_broken(self.coll)
        for rank in range(self.size) if is_broken else ():
            self.withdraw(rank)  # another survivor may be waiting for the lock
        # An Iunlock or an Icomplete may be under way. Its own request tells how it ends.
        with contextlib.suppress(errors.MPIError):
            await self.flush_ranks(0, self.size, False)
        try:
            await inner.barrier(self.coll)
        except errors.Revoked:
            pass  # no rank can access this one any more
        except errors.ProcessFailed:
            start(self._close_after_survivors())
            if is_broken:
                return
            raise
        self.close()

    async def _close_after_survivors(self) -> None:
        """They may still be accessing this rank, so it serves until each has freed the window."""
        with contextlib.suppress(errors.MPIError):
            await vote_among_survivors(self.coll.derived("free"), _LEAVE, 0, 1)
        self.close()
