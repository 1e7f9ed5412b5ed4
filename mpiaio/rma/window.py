"""A live window: its memory, its active-target epochs, and its end."""

from collections.abc import Iterable, Sequence
from typing import Any, Final

from mpiaio import constants, errors
from mpiaio._binding import Block, Context, Operation, Origin, Target, finished, poll, start
from mpiaio.collectives import inner
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.group import GroupState
from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.memory import buffer
from mpiaio.rma import checks

_POSTED, _COMPLETED = range(2)  # the tags of the empty messages that Post and Complete send
_MOST_LINKS_IN_ADVANCE: Final = 64
_NOTHING: Final = Block(0)


async def _first_error(operations: Iterable[Operation[Any]]) -> errors.MPIError | None:
    """Wait for all of them, whichever fail."""
    first = None
    for operation in operations:
        try:
            await operation
        except errors.MPIError as error:
            first = error if first is None else first
    return first


async def _raise_first(operations: Iterable[Operation[Any]]) -> None:
    if (error := await _first_error(operations)) is not None:
        raise error


class Window(Origin):
    def __init__(self, coll: CollectiveContext, flavor: int, targets: Sequence[Target]) -> None:
        super().__init__(Context(coll.id, coll.rank, coll.local), targets, checks)
        self.flavor, self.group, self._coll = flavor, GroupState(coll.local), coll
        self._access_group: list[Target] = []  # of the last Start
        self._starting: Operation[None] = finished(None)
        self._exposure: list[Operation[None]] | None = None  # between Post and Wait

    async def begin_serving(self) -> None:
        """The last step of its construction, once its parts are mapped."""
        own = self.targets[self.rank]
        if own.size > 0:
            self.attach(own.base, own.size, own.elements or Elements(), own.owner)
        self.open()
        # Serving needs no GIL, but accepting a link does. So the links are made while all ranks
        # are here: also to those that map this part, which a served unlock may have to wake.
        # A rank that has ended already fails only the calls that need it.
        if self.serves and self.size - 1 <= _MOST_LINKS_IN_ADVANCE:
            await _first_error([self.connect()])

    def memory_of(self, rank: int) -> tuple[buffer, int]:
        """A rank's part, which is empty if this process does not map it, and its `disp_unit`."""
        target, memory = self.target(rank), buffer()
        if target.is_direct:
            memory._point_at(target.base, target.size, False, target.owner)
        return memory, target.disp_unit

    def _check_no_epoch(self, call: str, exposure_too: bool) -> None:
        if (locked := self.first_locked()) >= 0:
            raise checks.sync_error(f"{call} while rank {locked} is locked")
        if self.started:
            raise checks.sync_error(f"{call} between Start and Complete")
        if exposure_too and self._exposure is not None:
            raise checks.sync_error(f"{call} between Post and Wait")

    def fence(self, assertion: int) -> Operation[None]:
        opens = not checks.checked_assertion(assertion) & constants.MODE_NOSUCCEED
        self._check_no_epoch("Fence", exposure_too=True)
        self.fenced = self.accessed = False
        return start(self._fence(opens))

    async def _fence(self, opens: bool) -> None:
        self.fences.append(None)
        try:
            # A rank whose access was refused still joins the barrier, so that the rest go on.
            error = await _first_error([self.flush_ranks(0, self.size, False)])
            await inner.barrier(self._coll)
        finally:
            self.fences.pop()
            self.fenced = opens and not self.fences
        if error is not None:
            raise error

    def _ranks_of(self, group: GroupState) -> list[int]:
        try:
            return [self.group.ranks[member] for member in group.members]
        except KeyError:
            detail = "the group has a process outside the window"
            raise errors.MPIError(errors.ERR_GROUP, detail) from None

    def post(self, group: GroupState, assertion: int) -> None:
        checks.checked_assertion(assertion)
        ranks = self._ranks_of(group)
        if self._exposure is not None:
            raise checks.sync_error("Post between Post and Wait")
        self.leave_fence("Post")
        self._exposure = [self.context.recv(_NOTHING, rank, _COMPLETED) for rank in ranks]
        for rank in ranks:
            self.context.send(b"", rank, _POSTED)

    def wait(self) -> Operation[bool]:
        return start(self._wait(self._open_exposure("Wait")))

    def test(self) -> bool:
        exposure = self._open_exposure("Test")
        poll()
        return all(operation.done for operation in exposure) and self.wait().result()

    def _open_exposure(self, call: str) -> list[Operation[None]]:
        if self._exposure is None:
            raise checks.sync_error(f"{call} without Post")
        return self._exposure

    async def _wait(self, exposure: list[Operation[None]]) -> bool:
        try:
            await _raise_first(exposure)
        finally:
            if self._exposure is exposure:
                self._exposure = None
        return True

    def start(self, group: GroupState, assertion: int) -> Operation[None]:
        checks.checked_assertion(assertion)
        targets = [self.targets[rank] for rank in self._ranks_of(group)]
        self._check_no_epoch("Start", exposure_too=False)
        self.leave_fence("Start")
        self.started, self._access_group = True, targets
        self._starting = start(self._start(targets))
        return self._starting

    async def _start(self, targets: list[Target]) -> None:
        posts = [self.context.recv(_NOTHING, target.rank, _POSTED) for target in targets]
        if (error := await _first_error(posts)) is not None:
            self.started = False
            for target, post in zip(targets, posts, strict=True):
                if post.error is None:  # it waits for this rank, which will not call Complete
                    self.context.send(b"", target.rank, _COMPLETED)
            raise error
        for target in targets:
            target.started = True

    def complete(self) -> Operation[None]:
        if not (self.started and self._starting.done):
            raise checks.sync_error("Complete without a Start that has completed")
        self.started = False
        for target in self._access_group:
            target.started = False
        return start(self._complete([target.rank for target in self._access_group]))

    async def _complete(self, ranks: list[int]) -> None:
        flushes = [self.flush_ranks(rank, rank + 1, False) for rank in ranks]
        notices = []
        for rank, flush in zip(ranks, flushes, strict=True):
            await _first_error([flush])  # a target that refused an access must not wait for ever
            notices.append(self.context.send(b"", rank, _COMPLETED))
        await _raise_first(flushes + notices)

    def check_freeable(self) -> None:
        self._check_no_epoch("Free", exposure_too=True)
        self.check_fence_ended("Free")

    async def free(self) -> None:
        # An Iunlock or an Icomplete may be under way. Its own request tells how it ends.
        await _first_error([self.flush_ranks(0, self.size, False)])
        # If this fails, other ranks may still be accessing this one, so it goes on serving.
        await inner.barrier(self._coll)
        self.close()
