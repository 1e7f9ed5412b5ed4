"""A live window, and the rules for opening and closing its epochs."""

from collections.abc import Sequence
from operator import index
from typing import Final

from mpiaio import constants, errors
from mpiaio.collectives import inner
from mpiaio.collectives.team import Team
from mpiaio.comm.group import GroupState
from mpiaio.constants import PROC_NULL
from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.memory import buffer
from mpiaio.datatypes.region import Block
from mpiaio.engine import failures
from mpiaio.engine.channel import Channel
from mpiaio.engine.operation import Operation, start
from mpiaio.engine.progress import poll
from mpiaio.rma import faults, protocol
from mpiaio.rma.attachments import Attachments
from mpiaio.rma.desk import LockDesk
from mpiaio.rma.locks import Hold
from mpiaio.rma.outcomes import DONE, all_of, first_error, raise_first
from mpiaio.rma.remote import RemoteTarget
from mpiaio.rma.router import Router
from mpiaio.rma.server import Server
from mpiaio.rma.target import Target

_ASSERTIONS: Final = sum(value for name, value in vars(constants).items() if "MODE_NO" in name)
_MOST_LINKS_IN_ADVANCE: Final = 64
_NOTHING: Final = Block(0)


def _check_assertion(assertion: int) -> None:
    if index(assertion) & ~_ASSERTIONS:
        raise errors.MPIError(errors.ERR_ASSERT, f"{assertion} is not made of MODE_NO... flags")


class Window(Router):
    """`own` is this rank's memory. In a dynamic window, even that is reached through the engine."""

    def __init__(
        self, team: Team, channel: Channel, flavor: int, own: Target, targets: Sequence[Target]
    ) -> None:
        self._remote = [target for target in targets if isinstance(target, RemoteTarget)]
        super().__init__(targets, team.rank, serves=bool(self._remote))
        self.flavor, self.own, self.group = flavor, own, GroupState(team.local)
        self._team, self._channel = team, channel
        self._holds: dict[int, Hold] = {}
        self._fences: list[object] = []  # those under way
        self._started: list[Target] | None = None
        self._starting: Operation[None] = DONE
        self._exposure: list[Operation[None]] | None = None
        self.attachments = Attachments()
        self.attachments.attach(self.memory_of(own), own.elements or Elements())
        mapped = {own, *targets}.difference(self._remote)
        self._desk = LockDesk(channel, list(mapped))
        self._server = Server(channel, own, self.attachments, self._desk)
        # A busy rank takes far longer to accept a link than to answer on one.
        if len(self._remote) <= _MOST_LINKS_IN_ADVANCE:
            for target in self._remote:
                failures.watch(channel.peers[target.rank])

    @staticmethod
    def memory_of(target: Target) -> buffer:
        """Empty if the target's memory is not mapped here."""
        if isinstance(target, RemoteTarget):
            return buffer()
        return buffer()._point_at(target.base, target.size, False, target.owner)

    def _leave_fence(self, call: str) -> None:
        """An epoch that a Fence opened ends by itself, as long as nothing used it."""
        self._check_fence_ended(call)
        self.fenced = False

    def _check_fence_ended(self, call: str) -> None:
        if self._fences:
            raise faults.out_of_step(f"{call} cannot begin while an Ifence is under way")
        if self.accessed:
            raise faults.out_of_step(f"{call} follows accesses that no Fence has completed")

    def _check_no_epoch(self, call: str, exposure_too: bool) -> None:
        if self._holds:
            raise faults.out_of_step(f"{call} while rank {min(self._holds)} is locked")
        if self._started is not None:
            raise faults.out_of_step(f"{call} between Start and Complete")
        if exposure_too and self._exposure is not None:
            raise faults.out_of_step(f"{call} between Post and Wait")

    def fence(self, assertion: int) -> Operation[None]:
        _check_assertion(assertion)
        self._check_no_epoch("Fence", exposure_too=True)
        self.fenced = self.accessed = False
        return start(self._fence(opens=not assertion & constants.MODE_NOSUCCEED))

    async def _fence(self, opens: bool) -> None:
        self._fences.append(None)
        try:
            # A rank whose access was refused still joins the barrier, so that the rest go on.
            error = await first_error([target.flush(local=False) for target in self._remote])
            await inner.barrier(self._team)
        finally:
            self._fences.pop()
            self.fenced = opens and not self._fences
        if error is not None:
            raise error

    def _ranks_of(self, group: GroupState) -> list[int]:
        try:
            return [self.group.ranks[member] for member in group.members]
        except KeyError:
            detail = "the group has a process outside the window"
            raise errors.MPIError(errors.ERR_GROUP, detail) from None

    def post(self, group: GroupState, assertion: int) -> None:
        _check_assertion(assertion)
        ranks, channel = self._ranks_of(group), self._channel
        if self._exposure is not None:
            raise faults.out_of_step("Post between Post and Wait")
        self._leave_fence("Post")
        self._exposure = [channel.recv(_NOTHING, rank, protocol.COMPLETED) for rank in ranks]
        for rank in ranks:
            channel.send(b"", rank, protocol.POSTED)

    def wait(self) -> Operation[bool]:
        return start(self._wait(self._open_exposure("Wait")))

    def test(self) -> bool:
        exposure = self._open_exposure("Test")
        poll()
        return all(operation.done for operation in exposure) and self.wait().result()

    def _open_exposure(self, call: str) -> list[Operation[None]]:
        if self._exposure is None:
            raise faults.out_of_step(f"{call} without Post")
        return self._exposure

    async def _wait(self, exposure: list[Operation[None]]) -> bool:
        try:
            await raise_first(exposure)
        finally:
            if self._exposure is exposure:
                self._exposure = None
        return True

    def start(self, group: GroupState, assertion: int) -> Operation[None]:
        _check_assertion(assertion)
        targets = [self.targets[rank] for rank in self._ranks_of(group)]
        self._check_no_epoch("Start", exposure_too=False)
        self._leave_fence("Start")
        self._started = targets
        self._starting = start(self._start(targets))
        return self._starting

    async def _start(self, targets: list[Target]) -> None:
        posts = [self._channel.recv(_NOTHING, target.rank, protocol.POSTED) for target in targets]
        if (error := await first_error(posts)) is not None:
            self._started = None
            for target, post in zip(targets, posts, strict=True):
                if post.error is None:  # it waits for this rank, which will not call Complete
                    self._channel.send(b"", target.rank, protocol.COMPLETED)
            raise error
        for target in targets:
            target.started = True

    def complete(self) -> Operation[None]:
        if self._started is None or not self._starting.done:
            raise faults.out_of_step("Complete without a Start that has completed")
        targets, self._started = self._started, None
        for target in targets:
            target.started = False
        return all_of([start(self._complete(target)) for target in targets])

    async def _complete(self, target: Target) -> None:
        error = await first_error([target.flush(local=False)])
        await self._channel.send(b"", target.rank, protocol.COMPLETED)
        if error is not None:
            raise error

    def lock(self, rank: int, lock_type: int, assertion: int) -> Operation[None]:
        if lock_type not in (constants.LOCK_EXCLUSIVE, constants.LOCK_SHARED):
            detail = f"{lock_type!r} is neither LOCK_EXCLUSIVE nor LOCK_SHARED"
            raise errors.MPIError(errors.ERR_LOCKTYPE, detail)
        if rank == PROC_NULL:
            return DONE
        exclusive = lock_type == constants.LOCK_EXCLUSIVE
        return self._hold((self.target(rank),), exclusive, assertion, is_all=False)

    def lock_all(self, assertion: int) -> Operation[None]:
        return self._hold(self.targets, False, assertion, is_all=True)

    def _hold(
        self, targets: Sequence[Target], exclusive: bool, assertion: int, is_all: bool
    ) -> Operation[None]:
        _check_assertion(assertion)
        if self._started is not None:
            raise faults.out_of_step("Lock between Start and Complete")
        self._leave_fence("Lock")
        hold = Hold(self._holds, self._desk, self.rank, targets, exclusive, is_all)
        return hold.acquire(checked=not assertion & constants.MODE_NOCHECK)

    def unlock(self, rank: int) -> Operation[None]:
        if rank == PROC_NULL:
            return DONE
        if not self.target(rank).locked:
            raise faults.not_locked(rank)
        if self._holds[rank].is_all:
            raise faults.out_of_step("Unlock after Lock_all, which Unlock_all ends")
        return self._holds[rank].release()

    def unlock_all(self) -> Operation[None]:
        if not (self.targets[0].locked and self._holds[0].is_all):
            raise faults.out_of_step("Unlock_all without a Lock_all that has completed")
        return self._holds[0].release()

    def flush_all(self, local: bool) -> Operation[None]:
        if not self._holds:
            raise faults.out_of_step("no rank is locked: Lock or Lock_all must complete first")
        self.sync()
        return all_of([target.flush(local) for target in self._remote if target.locked])

    def check_freeable(self) -> None:
        self._check_no_epoch("Free", exposure_too=True)
        self._check_fence_ended("Free")

    async def free(self) -> None:
        # Only a cancelled lock's release can be under way, and its outcome is of no interest.
        await first_error([target.flush(local=False) for target in self._remote])
        # If this fails, other ranks may still be accessing this one, so it goes on serving.
        await inner.barrier(self._team)
        self._server.stop()
        self.attachments.clear()
