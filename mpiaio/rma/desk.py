"""Waiting in the lock queues that this process can see, for itself or for a distant origin.

The queue alone says who holds a lock. A message only tells a waiter to look again.
"""

import os
import threading
from collections.abc import Sequence
from typing import Final

from mpiaio import errors
from mpiaio.engine import failures
from mpiaio.engine.channel import Channel
from mpiaio.engine.operation import Operation, finished
from mpiaio.rma import protocol
from mpiaio.rma.control import GRANTED, WAITING
from mpiaio.rma.target import Target

# One for all windows: a send can run any window's handler, so several could be taken in any order.
GUARD: Final = threading.RLock()
os.register_at_fork(
    before=GUARD.acquire, after_in_parent=GUARD.release, after_in_child=GUARD.release
)

YES: Final = finished(True)
_NO: Final = finished(False)


class _Grant(Operation[bool]):
    needs_message = True  # so that a wait for it can be part of a deadlock


class LockDesk:
    def __init__(self, channel: Channel, mapped: Sequence[Target]) -> None:
        self._channel, self._mapped = channel, mapped
        self._waiting: dict[tuple[Target, int], Operation[bool]] = {}

    def ask(self, target: Target, origin: int, exclusive: bool, patient: bool) -> Operation[bool]:
        """True once the lock is held. False if it is withdrawn, or busy and not `patient`."""
        with GUARD:
            target.control.enqueue(origin, self._channel.rank, exclusive)
            if target.control.claim(origin) == GRANTED:
                return YES
            if not patient:
                self.release(target, origin)
                return _NO
            granted = self._waiting[target, origin] = _Grant()
            for agent in target.control.agents():
                failures.watch(self._channel.peers[agent])
            self.review()  # a holder that has left meanwhile is not watched
            return granted

    def release(self, target: Target, origin: int) -> None:
        with GUARD:
            withdrawn = self._waiting.pop((target, origin), None)
            self._wake(target.control.release(origin))
            if withdrawn is not None:
                withdrawn.finish(False)

    def review(self) -> None:
        with GUARD:
            for (target, origin), granted in list(self._waiting.items()):
                if self._waiting.get((target, origin)) is not granted:
                    continue  # an earlier one's callback has settled it
                verdict = target.control.claim(origin)
                if verdict == WAITING:
                    continue
                del self._waiting[target, origin]
                if verdict == GRANTED:
                    granted.finish(True)
                else:
                    self.release(target, origin)
                    detail = f"rank {~verdict} died or finished with the lock on rank {target.rank}"
                    granted.fail(errors.MPIError(errors.ERR_PROC_FAILED, detail))

    def bury(self, rank: int) -> None:
        """A rank has ended. What it held stays held, since the data may be half changed."""
        with GUARD:
            for target in self._mapped:
                if (target, rank) in self._waiting:
                    self.release(target, rank)
                self._wake(target.control.bury(rank, self._channel.rank))

    def _wake(self, agents: list[int]) -> None:
        for agent in set(agents):
            protocol.tell(self._channel, agent, protocol.WAKE, self._channel.rank, 0)
