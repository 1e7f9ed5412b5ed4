"""A file's shared pointer and atomic mode's range locks: a window of one word on rank 0."""

from __future__ import annotations  # or each call would evaluate those of its nested functions

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Final, TypeVar

from mpiaio import errors
from mpiaio._binding import Block, Context, CoreWindow, Fifo, Operation
from mpiaio.datatypes.exposure import Elements
from mpiaio.file.constants import LARGEST_OFFSET
from mpiaio.file.order import FAILURES, PendingRequest
from mpiaio.runtime import process

T = TypeVar("T")

_WORD_SIZE: Final = 8
_SIGN_OFF: Final = 0  # the tag of the empty message that `sign_off` sends


async def _from_rank_0(asked: Operation[T]) -> T:
    try:
        return await asked
    except errors.MPIError as error:
        detail = f"the file's rank 0 keeps its shared pointer and its locks, and {error.detail}"
        raise errors.MPIError(error.error_class, detail) from None


async def _position(fetched: Operation[int]) -> int:
    # The word is unsigned, so additions may take it past the largest offset, but it never wraps.
    return min(await _from_rank_0(fetched), LARGEST_OFFSET)


class SharedState:
    def __init__(self, context: Context, position: int) -> None:
        self._context = context
        # A lock guards no memory here, so it is free again once its holder has ended.
        self._window = CoreWindow(context, frees_locks_of_dead=True)
        self._lock_users: Fifo[PendingRequest] = Fifo()  # a rank has one place in the lock queue
        self._address = 0  # of the word: for other ranks, within rank 0's part
        self._must_sign_off = context.rank != 0
        self._sign_offs: Sequence[Operation[Any]] | None = None
        self.has_moved = False  # this rank has moved the pointer since it was last set to 0
        if context.rank == 0:
            word = Block(_WORD_SIZE)
            self._address = word.address
            self._window.map_privately(word.address, word, is_direct=True)
            self._window.attach(word.address, _WORD_SIZE, Elements(), word)
            self.replace(position)
        else:
            process.watch_peer(context.peers[0])  # accepting a link needs rank 0's GIL, so ask now
        self._window.open()

    def close(self) -> None:
        self._sign_offs = ()
        self._window.close()

    def advance(self, etypes: int) -> Awaitable[int]:
        """Move the pointer, and give where it was. A rank's moves keep the order of their calls."""
        self.has_moved |= etypes > 0
        return _position(self._window.update_word(0, self._address, b"SUM u8", etypes))

    def replace(self, position: int) -> int:
        """Set the pointer, and give where it was. Rank 0 does this in a collective call."""
        self.has_moved |= position > 0
        old = self._window.update_word(0, self._address, b"REPLACE u1", position)
        return min(old.result(), LARGEST_OFFSET)

    def locked(
        self, low: int, high: int, writing: bool, steps: Callable[[], Awaitable[T]]
    ) -> Awaitable[T]:
        """Run the steps while no other rank writes these bytes, or reads them if `writing`."""
        request = PendingRequest()

        async def in_turn() -> T:
            await request.queue_up(self._lock_users)
            try:
                await _from_rank_0(self._window.lock_range(0, low, high, writing))
                result = await steps()
                self._window.withdraw(0)  # inside the `try`, so that no interrupt can skip it
            except FAILURES:
                self._window.withdraw(0)
                raise
            return result

        return request.run(in_turn)

    def sign_off(self) -> None:
        """Tell rank 0 that it need not stay at its exit for this rank's sake."""
        if self._must_sign_off:
            self._must_sign_off = False
            self._context.send(b"", 0, _SIGN_OFF)

    def missing_sign_offs(self) -> list[Operation[Any]]:
        """For rank 0's exit: an operation for each rank that has neither signed off nor ended."""
        if self._sign_offs is None:
            others = range(1, len(self._context.peers)) if self._context.rank == 0 else ()
            self._sign_offs = [self._context.recv_payload(rank, _SIGN_OFF) for rank in others]
        return [receive for receive in self._sign_offs if not receive.done]
