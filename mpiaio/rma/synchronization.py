"""The calls that open and close epochs, and complete accesses."""

from mpiaio._binding import Request, block, request_of, target_request_of
from mpiaio.comm.group import Group
from mpiaio.constants import LOCK_EXCLUSIVE
from mpiaio.rma.state import WinBase


class Synchronization(WinBase):
    __slots__ = ()

    def Fence(self, assertion: int = 0) -> None:
        """With all ranks: complete every access, and open an epoch on every rank.

        Args:
            assertion: With `MODE_NOSUCCEED`, no epoch opens.

        Raises:
            Exception: `ERR_RMA_SYNC` inside another kind of epoch.
        """
        block(self._state.window.fence(assertion))

    def Ifence(self, assertion: int = 0) -> Request[None]:
        """Start `Fence`."""
        return request_of(self._state.window.fence(assertion))

    def Post(self, group: Group, assertion: int = 0) -> None:
        """Let a group's ranks access this one, each from its `Start` to its `Complete`."""
        self._state.window.post(Group._state_of(group).members, assertion)

    def Start(self, group: Group, assertion: int = 0) -> None:
        """Wait until a group's ranks have called `Post`, and open an epoch on them."""
        block(self._state.window.start(Group._state_of(group).members, assertion))

    def Istart(self, group: Group, assertion: int = 0) -> Request[None]:
        """Start `Start`."""
        return request_of(self._state.window.start(Group._state_of(group).members, assertion))

    def Complete(self) -> None:
        """Complete the accesses since `Start`, and close its epoch."""
        block(self._state.window.complete())

    def Icomplete(self) -> Request[None]:
        """Start `Complete`."""
        return request_of(self._state.window.complete())

    def Wait(self) -> bool:
        """Wait until the ranks that `Post` named have called `Complete`, and return True."""
        return block(self._state.window.wait())

    def Iwait(self) -> Request[bool]:
        """Start `Wait`."""
        return request_of(self._state.window.wait())

    def Test(self) -> bool:
        """Do what `Wait` does if that needs no waiting, and return whether it did."""
        return self._state.window.test()

    def Lock(self, rank: int, lock_type: int = LOCK_EXCLUSIVE, assertion: int = 0) -> None:
        """Wait for the lock on a rank's part, and open an epoch on it. Requests are served in turn.

        Args:
            assertion: `MODE_NOCHECK` promises that nobody contends, so no lock is taken.

        Raises:
            Exception: `ERR_PROC_FAILED` if a rank died or finished with the lock. `ERR_RMA_SYNC`
                if this process has the lock or waits for it, or is in another kind of epoch.
        """
        block(self._state.window.lock(rank, lock_type, assertion))

    def Ilock(
        self, rank: int, lock_type: int = LOCK_EXCLUSIVE, assertion: int = 0
    ) -> Request[None]:
        """Start `Lock`. If it is cancelled, no lock is held."""
        return target_request_of(self._state.window.lock(rank, lock_type, assertion), rank)

    def Unlock(self, rank: int) -> None:
        """Complete the accesses to a rank, and give up its lock."""
        block(self._state.window.unlock(rank))

    def Iunlock(self, rank: int) -> Request[None]:
        """Start `Unlock`."""
        return target_request_of(self._state.window.unlock(rank), rank)

    def Lock_all(self, assertion: int = 0) -> None:
        """Take the shared lock on every rank. The other ranks need not call it."""
        block(self._state.window.lock_all(assertion))

    def Ilock_all(self, assertion: int = 0) -> Request[None]:
        """Start `Lock_all`. If it is cancelled, no lock is held."""
        return request_of(self._state.window.lock_all(assertion))

    def Unlock_all(self) -> None:
        """Complete all accesses, and give up the locks of `Lock_all`."""
        block(self._state.window.unlock_all())

    def Iunlock_all(self) -> Request[None]:
        """Start `Unlock_all`."""
        return request_of(self._state.window.unlock_all())

    def Flush(self, rank: int) -> None:
        """Complete the accesses to a locked rank, both here and there."""
        block(self._state.window.flush(rank, False))

    def Iflush(self, rank: int) -> Request[None]:
        """Start `Flush`."""
        return target_request_of(self._state.window.flush(rank, False), rank)

    def Flush_all(self) -> None:
        """`Flush` every locked rank."""
        block(self._state.window.flush_all(False))

    def Iflush_all(self) -> Request[None]:
        """Start `Flush_all`."""
        return request_of(self._state.window.flush_all(False))

    def Flush_local(self, rank: int) -> None:
        """Wait until the accesses to a locked rank are done with their buffers here."""
        block(self._state.window.flush(rank, True))

    def Iflush_local(self, rank: int) -> Request[None]:
        """Start `Flush_local`."""
        return target_request_of(self._state.window.flush(rank, True), rank)

    def Flush_local_all(self) -> None:
        """`Flush_local` for every locked rank."""
        block(self._state.window.flush_all(True))

    def Iflush_local_all(self) -> Request[None]:
        """Start `Flush_local_all`."""
        return request_of(self._state.window.flush_all(True))

    def Sync(self) -> None:
        """Order this process's own loads and stores on the window's memory: a memory fence."""
        self._state.window.sync()
