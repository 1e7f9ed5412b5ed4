"""How the ranks of a file go through a collective call together, so that all fail if one does.

A call is a series of agreements, and ends with one. For each, the ranks report to rank 0, which
answers. A rank that fails in between takes its error to the next agreement.
"""

import contextlib
import itertools
import pickle
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mpiaio import errors
from mpiaio.constants import LARGEST_TAG
from mpiaio.datatypes.region import bytes_region
from mpiaio.engine.channel import Channel
from mpiaio.engine.operation import Operation

T = TypeVar("T")

CLOSE = "Close"

_Failure = tuple[int, str]  # an error class and its detail


def _failure_of(error: BaseException, rank: int) -> _Failure:
    if isinstance(error, errors.MPIError):
        return error.error_class, f"on rank {rank}: {error.detail}"
    error_class = errors.ERR_NO_MEM if isinstance(error, MemoryError) else errors.ERR_ARG
    return error_class, f"on rank {rank}: {error!r}"


class Council:
    """The ranks that opened a file."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.numbers = itertools.count()
        self.dissolved: _Failure | None = None  # some closed the file while others went on


class Meeting:
    """One collective call. Making it takes its place in their order.

    All its messages have one tag, so both ends of a pair must post them in the same order.
    """

    def __init__(self, council: Council, call: str) -> None:
        self._council, self._call = council, call
        self.channel = council.channel
        self.rank = self.channel.rank
        self.tag = next(council.numbers) % LARGEST_TAG
        self.convened = False  # every rank has made the call
        self.own_error: Exception | None = None  # what `fail` was given
        self._failed = False  # and every rank knows, or will

    async def hold(self, steps: Callable[["Meeting"], Awaitable[T]]) -> T:
        """Run a call's steps. They may raise whenever their next message is an agreement's."""
        try:
            return await steps(self)
        except Exception as error:
            await self.fail(error)
            raise
        except KeyboardInterrupt as interrupt:
            self._abandon(interrupt)
            raise

    async def fail(self, error: Exception) -> None:
        """Make the call fail on the other ranks, unless it has."""
        if not self._failed:
            self.own_error = error
            with contextlib.suppress(errors.MPIError):
                await self._attend(_failure_of(error, self.rank), None, None)

    async def agree(
        self, value: object = None, decide: Callable[[list[Any]], Any] | None = None
    ) -> Any:
        """Wait for all ranks. Gives what rank 0's `decide` makes of their values."""
        return await self._attend(None, value, decide)

    async def agree_on(self, what: str, value: object) -> None:
        await self.agree(value, lambda values: require_same(what, values))

    async def exchange(self, messages: Awaitable[T]) -> T:
        """Await messages other than agreements. If they fail, the peers wait for no more."""
        try:
            return await messages
        except Exception as error:
            self._abandon(error)
            raise

    def tell(self, rank: int, value: object) -> Operation[None]:
        return self.channel.send(bytes_region(pickle.dumps(value, 5)), rank, self.tag)

    def hear(self, rank: int) -> Operation[Any]:
        receive: Operation[Any] = self.channel.recv_payload(rank, self.tag)
        receive.decode = pickle.loads
        return receive

    def _abandon(self, error: BaseException) -> None:
        if not self._failed:
            self._failed = True
            self.channel.abandon(self.tag, error)

    async def _attend(
        self, failure: _Failure | None, value: object, decide: Callable[[list[Any]], Any] | None
    ) -> Any:
        council = self._council
        if council.dissolved is None:
            report = self._call, failure, value
            verdict = self._preside(report, decide) if self.rank == 0 else self._report(report)
            council.dissolved, failure, value = await self.exchange(verdict)
        self.convened = True
        if failure := council.dissolved or failure:
            self._failed = True
            raise errors.MPIError(*failure)
        return value

    async def _report(self, report: object) -> Any:
        verdict = self.hear(0)
        await self.tell(0, report)
        return await verdict

    async def _preside(self, own: Any, decide: Callable[[list[Any]], Any] | None) -> Any:
        others = range(1, len(self.channel.peers))
        reports = [own]
        for receive in [self.hear(rank) for rank in others]:
            try:
                reports.append(await receive)
            except errors.MPIError as error:
                reports.append((self._call, (error.error_class, error.detail), None))
        verdict = _verdict(reports, decide)
        for send in [self.tell(rank, verdict) for rank in others]:
            with contextlib.suppress(errors.MPIError):  # a rank that is gone needs no answer
                await send
        return verdict


def _verdict(
    reports: list[Any], decide: Callable[[list[Any]], Any] | None
) -> tuple[_Failure | None, _Failure | None, Any]:
    """What dissolves the council, what fails this call, and the decision."""
    calls, failures, values = map(list, zip(*reports, strict=True))
    try:
        require_same("collective file call", calls)
        failure = next(filter(None, failures), None)
        return None, failure, decide(values) if decide and not failure else None
    except errors.MPIError as error:
        failure = error.error_class, error.detail
        return failure if 0 < calls.count(CLOSE) < len(calls) else None, failure, None


def require_same(what: str, values: list[Any]) -> None:
    for rank, value in enumerate(values):
        if value != values[0]:
            detail = f"the {what} is {values[0]!r} on rank 0, but {value!r} on rank {rank}"
            raise errors.MPIError(errors.ERR_NOT_SAME, detail)
