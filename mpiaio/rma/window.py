"""A live window: its memory, its first links, and its end."""

import contextlib
from collections.abc import Sequence
from typing import Final

from mpiaio import errors
from mpiaio._binding import Origin, Target
from mpiaio.collectives import barrier, inner
from mpiaio.collectives.agreement import is_known_broken
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.memory import buffer
from mpiaio.rma import checks
from mpiaio.runtime.process import MOST_LINKS_IN_ADVANCE

_FENCE: Final = CollectiveCall(inner.LABEL.format("barrier"), barrier.write)


class Window(Origin):
    __slots__ = ("flavor",)

    def __init__(self, coll: CollectiveContext, flavor: int, targets: Sequence[Target]) -> None:
        super().__init__(coll, _FENCE, targets, checks)
        self.flavor = flavor

    async def begin_serving(self) -> None:
        """The last step of its construction. If any part is served, it waits for all ranks."""
        own = self.targets[self.rank]
        if own.size > 0:
            self.attach(own.base, own.size, own.elements or Elements(), own.owner)
        self.open()
        # Serving needs no GIL, but accepting a link does. So the links are made while all ranks
        # are here: also to those that map this part, which a served unlock may have to wake.
        # A rank that has ended already fails only the calls that need it.
        if self.serves:
            is_small = self.size - 1 <= MOST_LINKS_IN_ADVANCE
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
        # An Iunlock or an Icomplete may be under way. Its own request tells how it ends.
        with contextlib.suppress(errors.MPIError):
            await self.flush_ranks(0, self.size, False)
        if is_broken:
            return self._close_early()
        try:
            await inner.barrier(self.coll)
        except errors.Revoked:
            pass  # no rank can access this one any more
        except errors.ProcessFailed:
            # Other ranks may still be accessing this one, so by default it goes on serving.
            if self.context.is_fault_tolerant:
                self._close_early()
            raise
        self.close()

    def _close_early(self) -> None:
        """Survivors may never come to their `Free`, and their accesses must not wait in vain."""
        self.coll.context.revoke()
        self.close()
