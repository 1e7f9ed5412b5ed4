"""An origin's passive-target epochs."""

from collections.abc import Sequence

from mpiaio.engine.operation import Operation, start
from mpiaio.rma import faults
from mpiaio.rma.desk import GUARD, YES, LockDesk
from mpiaio.rma.outcomes import all_of
from mpiaio.rma.remote import RemoteTarget
from mpiaio.rma.target import Target


class Hold:
    """One call of Lock or Lock_all, from its start until it is unlocked, cancelled or has failed.

    It can be given up from one thread while another steps it, so each step looks first.
    """

    __slots__ = ("_asked", "_desk", "_exclusive", "_holds", "_live", "_rank", "is_all", "targets")

    def __init__(
        self,
        holds: "dict[int, Hold]",
        desk: LockDesk,
        rank: int,
        targets: Sequence[Target],
        exclusive: bool,
        is_all: bool,
    ) -> None:
        self._holds, self._desk, self._rank, self._exclusive = holds, desk, rank, exclusive
        self.targets, self.is_all = targets, is_all
        self._asked: set[Target] = set()
        self._live = True

    def acquire(self, checked: bool) -> Operation[None]:
        with GUARD:
            for target in self.targets:
                if target.rank in self._holds:
                    raise faults.out_of_step(f"this process has locked rank {target.rank} already")
            for target in self.targets:
                self._holds[target.rank] = self
        return start(self._acquire(self.targets if checked else ()), self.give_up)

    def release(self) -> Operation[None]:
        self.give_up()
        return all_of([target.flush(local=False) for target in self.targets])

    def give_up(self) -> bool:
        with GUARD:
            if not self._live:
                return False
            self._live = False
            for target in self.targets:
                target.locked = False
                self._drop(target)
                del self._holds[target.rank]
            return True

    async def _acquire(self, wanted: Sequence[Target]) -> None:
        try:
            if len(wanted) > 1:
                wanted = await self._take_free(wanted)
            for target in wanted:
                await self._ask(target, patient=True)
        except BaseException:
            self.give_up()
            raise
        with GUARD:
            if self._live:
                for target in self.targets:
                    target.locked = True

    async def _take_free(self, wanted: Sequence[Target]) -> Sequence[Target]:
        """Try all at once, and give those that remain.

        Nobody waits for a lock while it has one of a higher rank: that could close a circle.
        """
        attempts = [self._ask(target, patient=False) for target in wanted]
        for position, attempt in enumerate(attempts):
            if not await attempt:
                for target in wanted[position:]:
                    self._drop(target)
                return wanted[position:]
        return ()

    def _ask(self, target: Target, patient: bool) -> Operation[bool]:
        with GUARD:
            if not self._live:
                return YES
            self._asked.add(target)
            if isinstance(target, RemoteTarget):
                return target.lock(self._exclusive, patient)
            return self._desk.ask(target, self._rank, self._exclusive, patient)

    def _drop(self, target: Target) -> None:
        with GUARD:
            if target not in self._asked:
                return
            self._asked.remove(target)
            if isinstance(target, RemoteTarget):
                target.unlock()
            else:
                self._desk.release(target, self._rank)
