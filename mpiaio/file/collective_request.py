"""A collective call on a file: its turn, its agreements, and how its error reaches every rank."""

from __future__ import annotations  # or each call would evaluate those of its nested functions

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final, TypeVar

from mpiaio._binding import VOTE_IN_FULL, Operation, Vote
from mpiaio.collectives import agreement, inner
from mpiaio.collectives.agreement import ErrorRecord
from mpiaio.collectives.context import CollectiveContext
from mpiaio.file.open_file import OpenFile, Steps, open_files
from mpiaio.file.order import (
    FAILURES,
    PendingRequest,
    is_peer_failure,
    launch,
)
from mpiaio.file.votes import flags_of, voter_on

T = TypeVar("T")

CLOSE: Final = "Close"


class CollectiveRequest(PendingRequest):
    """A collective call on a file. It is a series of agreements, and ends with one.

    It begins when the rank's earlier calls on the file have ended. If its steps raise between two
    agreements, the error goes to the next one, and so to every rank.

    Each agreement begins with a vote. A call takes exactly one on the file's context, so the ranks
    stay in step whatever fails. All that follows is on a private context, which few calls need.
    """

    flags = 0  # of its latest vote, from all ranks
    _number: int | None = None  # of its vote on the file's context, once it is its turn
    _vote: Vote | None = None  # if that was cast before the request was made
    _private: CollectiveContext | None = None
    _has_aborted = False

    def __init__(
        self, file: OpenFile, name: str, *, is_write: bool = False, saves_data: bool = False
    ) -> None:
        super().__init__(file.unread if is_write or saves_data else None, is_write)
        self._file, self._name = file, name

    def private(self) -> CollectiveContext:
        """The context of what follows the vote."""
        if self._private is None:
            assert self._number is not None
            self._private = private_context(self._file.coll, self._number)
        return self._private

    def start(
        self,
        prepare: Callable[[], Steps[T]],
        blocking: bool,
        clean_up: Callable[[BaseException], Awaitable[None]] | None = None,
        moves_shared_pointer: bool = False,
    ) -> Operation[T]:
        """Start the call.

        Args:
            prepare: Checks the arguments, does what takes effect at the call, and gives the steps.
                If it raises, so does this, at once; and the other ranks' calls fail.
            blocking: The caller is `drive`.
            clean_up: Runs if the call fails, after the other ranks have been told.
            moves_shared_pointer: Later uses of the shared pointer wait for the call.
        """
        file = self._file
        with file.calling:
            if self._name != file.last_collective[0]:
                file.before_series = file.last_collective[1]
            try:
                steps = prepare()
            except Exception as error:
                self._refuse(error)
                raise
            if moves_shared_pointer:
                self.places.append((file.shared_pointer_uses, self))
            operation = self._start(steps, clean_up, blocking)
            file.has_written_alone = False
            file.last_collective = self._name, operation
            if moves_shared_pointer:
                file.last_shared_move = operation
        return operation

    def resume(
        self,
        operation: Operation[T],
        place: PendingRequest,
        vote: Vote,
        steps: Steps[T],
        clean_up: Callable[[BaseException], Awaitable[None]],
    ) -> Awaitable[T]:
        """Run the steps of a call that heads `pending` as `place`, and has cast its vote."""
        self._vote, self._number = vote, self._file.voter.votes - 1
        self._file.last_collective = self._name, operation
        self.operation = operation
        self.places.insert(0, (self._file.pending, place))
        return self.run(partial(self._in_turn, steps, clean_up))

    def _refuse(self, error: BaseException) -> None:
        """Take a bad argument to the other ranks. This rank's program gets the error at once."""
        refusal = CollectiveRequest(self._file, self._name)
        refusal.skip_at_exit = True
        copy = ErrorRecord.of(error).exception()  # another thread raises it, and adds to its trace
        leave_running(refusal._start(partial(refusal.agree, error=copy), None, False))

    def _start(
        self,
        steps: Steps[T],
        clean_up: Callable[[BaseException], Awaitable[None]] | None,
        blocking: bool,
    ) -> Operation[T]:
        self.places.insert(0, (self._file.pending, self))
        coroutine: Any = self.run(partial(self._in_turn, steps, clean_up))
        try:
            self.operation = operation = launch(coroutine, blocking)
        except BaseException as error:
            # A signal handler's exception has struck before the call's turn, which is still owed.
            if self._number is None and not (coroutine.cr_suspended or coroutine.cr_running):
                self._refuse(error)
            raise
        return operation

    async def _in_turn(
        self, steps: Steps[T], clean_up: Callable[[BaseException], Awaitable[None]] | None
    ) -> T:
        file = self._file
        try:
            if self._number is None:
                await file.pending.turn(self)
                self._number = file.voter.votes
            try:
                return await steps()
            except Exception as error:
                # The other ranks may never make this call, and then the exit must report the error.
                if not self.all_have_joined and not is_peer_failure(error):
                    self.record(error)
                await self.agree(error=error)
                raise
        except FAILURES as error:
            self._abort(error)
            if clean_up is not None:
                await clean_up(error)
            raise

    def _abort(self, error: BaseException) -> None:
        """Fail the peers that would wait for this rank, unless they have the error."""
        voter = self._file.voter
        if self._number is None or self._has_aborted or self._file.partly_closed is not None:
            return
        if voter.votes == self._number:
            voter.abort(error)
        agreement.abort(self.private(), error)
        self._has_aborted = True

    async def agree(
        self,
        value: object = None,
        decide: Callable[[list[Any]], Any] | None = None,
        *,
        error: Exception | None = None,
        same: tuple[str, Any] | None = None,
        wants_decision: bool = True,
        flags: int = 0,
    ) -> Any:
        """Like `agreement.agree`, which follows the vote if needed. The ranks' `flags` are ORed."""
        file, name = self._file, self._name
        if error is not None and (self._has_aborted or file.partly_closed is not None):
            raise error
        if file.partly_closed is not None:
            raise file.partly_closed.exception()
        if error is not None or (decide is not None and wants_decision):
            flags |= VOTE_IN_FULL
        try:
            vote, self._vote, decision = self._vote, None, None
            if vote is None:
                voter = file.voter if file.voter.votes == self._number else voter_on(self.private())
                vote = voter.cast((name if same is None else f"{name}{same}").encode(), flags)
            self.flags = await flags_of(vote, error)
            if self.flags & VOTE_IN_FULL:
                decision = await agreement.agree(
                    self.private(), value, decide, error=error, call=name, same=same
                )
        except Exception as raised:
            calls = agreement.differing_calls(raised)
            if CLOSE in calls:
                file.partly_closed = agreement.mismatch_of(calls)
            self._abort(raised)
            if is_peer_failure(raised) or is_peer_failure(raised.__cause__):
                self._release_rank_0()
            raise
        self.all_have_joined = True
        return decision

    async def or_abort(self, steps: Awaitable[T]) -> T:
        """Await steps whose error cannot go to an agreement, since the peers are in an exchange."""
        try:
            return await steps
        except Exception as error:
            self._abort(error)
            raise

    async def decide(self, value: object, decide: Callable[[list[Any]], Awaitable[T]]) -> T:
        """Give all ranks what rank 0 makes of their values. It belongs inside `or_abort`."""
        coll = self.private()
        values = await inner.gather(coll, value, 0)
        decision: T = await inner.bcast(coll, None if coll.rank else await decide(values), 0)
        return decision

    def _release_rank_0(self) -> None:
        """Rank 0 may have failed this call because it is at its exit, where it stays only to serve
        shared and atomic writes. It must go now, or this rank's next call would wait for it.
        """
        rank_0 = self._file.members[0]
        for file in list(open_files):
            if file.rank != 0 and file.members[0] is rank_0:
                file.shared.sign_off()


def private_context(coll: CollectiveContext, number: int) -> CollectiveContext:
    """The context of what follows a file's vote."""
    return coll.derived("call", number)


def leave_running(operation: Operation[Any]) -> None:
    """Have the engine drive an operation that is neither waited for nor made a request."""
    operation.then(lambda _: None)
