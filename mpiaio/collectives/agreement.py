"""Collective calls of several steps, in which all ranks fail if one does.

Such a call is a coroutine on a private context: `start_collective` starts it. A rank reports a
failure of its own work to the next `agree`, which raises it everywhere. If the coroutine ends with
any other exception, the rank aborts the collectives that the others would still wait in.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Final, NamedTuple, Self, TypeVar

from mpiaio import errors
from mpiaio._binding import Operation, start
from mpiaio.collectives import allreduce, inner
from mpiaio.collectives.builder import TARGET, CollectiveCall, ScheduleBuilder
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.buffers import scratch_desc
from mpiaio.datatypes.op import BOR
from mpiaio.datatypes.predefined import UINT64_T
from mpiaio.datatypes.reduction import reduction_for
from mpiaio.engine.context_ids import derive_id

T = TypeVar("T")

# A vote is two words, and the votes are ORed. The first is a hash of what must be the same on all
# ranks, with flags in its low bits, and the second is the hash's complement. If two hashes differ,
# some bit is set in both words of the result.
_HAS_VALUE: Final = 1  # a rank other than the root contributes a value
_WANTS_DECISION: Final = 2
_HAS_FAILED: Final = 4
_HASH_MASK: Final = 2**64 - 16  # the bits that `derive_id` may set

# How many collectives `abort` fails. A peer can finish a collective that needs nothing of the
# aborting rank, such as a broadcast, and wait for it in a later one. Nobody can finish a vote
# without it, so the abort must reach the next vote: a call may have up to four collectives in a
# row (a gather, a broadcast and two of its own) that some rank can finish without another.
_ABORTED_COLLECTIVES: Final = 5

# An exception's attribute: the id of a context whose ranks all know of it, and so need no abort.
_KNOWN_TO: Final = "known_to_context"
_ARGUMENT_ERRORS: Final = {"TypeError": TypeError, "ValueError": ValueError}


class ErrorRecord(NamedTuple):
    """An exception as plain data, so that no class of the program's is pickled for other ranks."""

    error_class: int
    detail: str
    builtin: str | None = None  # the name of a Python exception to raise in place of an MPIError

    @classmethod
    def of(cls, error: BaseException, rank: int | None = None) -> Self:
        """The failure of one rank's own work or, with no `rank`, of a step that is done for all."""
        where = "" if rank is None else f"on rank {rank}: "
        if isinstance(error, errors.MPIError):
            return cls(error.error_class, where + error.detail)
        if isinstance(error, MemoryError):
            return cls(errors.ERR_NO_MEM, f"{where}{error!r}")
        if rank is None:  # only the root's arguments count, so all ranks raise its exception
            for name, kind in _ARGUMENT_ERRORS.items():
                if isinstance(error, kind):
                    return cls(errors.ERR_ARG, str(error), name)
        error_class = errors.ERR_OTHER if isinstance(error, OSError) else errors.ERR_ARG
        return cls(error_class, f"{where}{error!r}")

    def exception(self) -> Exception:
        if self.builtin is not None:
            return _ARGUMENT_ERRORS[self.builtin](self.detail)
        return errors.MPIError(self.error_class, self.detail)


# What the root tells every rank: the decision or the failure, and the ranks' calls if they differ.
_Verdict = tuple[Any, ErrorRecord | None, list[str] | None]


def write_vote(builder: ScheduleBuilder) -> None:
    """Two allreduces in a row, so that the survivors of a death get one verdict.

    A rank can pass on its vote and then die while it waits for a late rank, which fails an
    allreduce on some ranks only. But no rank begins the second allreduce before all have voted,
    and none can finish it without the dead rank. core/agreement.c deals with later deaths.
    """
    allreduce.write(builder)
    builder.wait()
    builder.propose()
    allreduce.write(builder, TARGET, TARGET)


_VOTE = CollectiveCall(inner.LABEL.format("agreement"), write_vote, sized=True, exact=True)
_OR: Final = reduction_for(BOR, UINT64_T)
_WORD: Final = scratch_desc(1, UINT64_T)


async def vote_among_survivors(
    coll: CollectiveContext, call: CollectiveCall, bits: int, width: int
) -> int:
    """OR the ranks' `width` bits. All survivors get one result, whoever dies meanwhile.

    It has the bits of every survivor, so it waits for them all. That is why `agree` does not use
    it: a constructor must fail even if a survivor has gone to recover, and will never call it.

    Args:
        call: Its schedules must be those of `write_vote`.
    """
    own, result = (_WORD.scratch(-(-width // 64)) for _ in range(2))
    memoryview(own).cast("B")[:] = bits.to_bytes(own.nbytes)
    vote = coll.prepare_reduction(call, own, result, _OR)
    vote.survives = True
    await vote.start()
    return int.from_bytes(result)


async def agree(
    coll: CollectiveContext,
    value: object = None,
    decide: Callable[[list[Any]], Any] | None = None,
    *,
    error: Exception | None = None,
    root: int = 0,
    call: str = "",
    same: tuple[str, int | str | tuple[int, ...]] | None = None,
    wants_decision: bool = True,
) -> Any:
    """Wait for all ranks of a private, one-group context. Give each one result, or raise on each.

    Unless there is a decision to make or a rank has failed, only integers travel. A rank that is
    dead, or dies before the last rank has arrived, fails it everywhere. One that dies later can
    fail it on some ranks only; these abort, so the others fail in their next agreement.

    Args:
        value: This rank's contribution, which is pickled.
        decide: Runs at the root alone, if no rank has failed, on the list of all ranks' values.
            What it returns or raises, `agree` does on every rank.
        error: Why this rank has failed. It raises that itself, and the other ranks raise an
            MPIError with the class and text of the lowest failed rank's. A rank that has failed
            need not know the `value`, `decide` or `same` of the step that the others are in.
        call: The name of the call, where the context's own order cannot show that the ranks make
            the same one. If the names differ, it fails with ERR_NOT_SAME: see `differing_calls`.
        same: The name and value of an argument. If the values differ, it fails with ERR_NOT_SAME.
        wants_decision: If this is False on every rank, `decide` is skipped and the result is None.
    """
    if error is not None and vars(error).get(_KNOWN_TO) == coll.id:
        raise error  # it came from an earlier agreement, or the rank has aborted
    is_root = coll.rank == root
    flags = 0 if value is None or is_root else _HAS_VALUE
    if error is not None:
        flags |= _HAS_FAILED
    elif decide is not None and wants_decision:
        flags |= _WANTS_DECISION
    vote = _WORD.scratch(2)
    digest = derive_id(0, call, same) if call or same else 0
    words = memoryview(vote).cast("Q")
    words[0], words[1] = digest | flags, digest ^ _HASH_MASK
    try:
        await coll.prepare_reduction(_VOTE, vote, vote, _OR).start()
        flags = words[0] | (_HAS_FAILED if words[0] & words[1] else 0)
        if not flags & (_WANTS_DECISION | _HAS_FAILED):
            return None
        verdict: _Verdict = None, None, None
        if flags & _HAS_FAILED:
            own = call, None if error is None else ErrorRecord.of(error, coll.rank), same, value
            reports = await inner.gather(coll, own, root)
            if is_root:
                verdict, values = _judge(reports), [report[-1] for report in reports]
        elif flags & _HAS_VALUE:
            values = await inner.gather(coll, value, root)
        else:
            values = [value if rank == root else None for rank in range(coll.size)]
        if is_root and decide is not None and verdict[1] is None:
            try:
                verdict = decide(values), None, None
            except Exception as raised:
                verdict, error = (None, ErrorRecord.of(raised), None), raised
        decision, failure, calls = await inner.bcast(coll, verdict, root)
    except Exception as raised:
        if error is None:
            abort(coll, raised)
            raise
        abort(coll, error)
        raise error from raised
    if failure is None:
        return decision
    if error is None:
        error = failure.exception()
    if calls is not None:
        vars(error)["calls"] = calls
    vars(error)[_KNOWN_TO] = coll.id
    raise error


def _judge(reports: list[Any]) -> _Verdict:
    """Why a vote failed: the calls differ, or a rank has failed, or else an argument differs.

    Equal arguments of different types may hash differently. Then there is no failure after all.
    """
    calls, failures, arguments, _ = map(list, zip(*reports, strict=True))
    if mismatch := mismatch_of(calls):
        return None, mismatch, calls
    failure = next(filter(None, failures), None)
    return None, failure or _difference(arguments[0][0], [value for _, value in arguments]), None


def _difference(what: str, values: list[Any]) -> ErrorRecord | None:
    for rank, value in enumerate(values):
        if value != values[0]:
            detail = f"the {what} is {values[0]!r} on rank 0, but {value!r} on rank {rank}"
            return ErrorRecord(errors.ERR_NOT_SAME, detail)
    return None


def mismatch_of(calls: list[str]) -> ErrorRecord | None:
    return _difference("collective call", calls)


def differing_calls(error: BaseException) -> list[str]:
    """Each rank's `call`, if they differed in the `agree` that raised this error. Else empty."""
    calls: list[str] = vars(error).get("calls", [])
    return calls


async def from_root(coll: CollectiveContext, root: int, steps: Callable[[], Awaitable[T]]) -> T:
    """Take some steps at the root alone, and give every rank their result or their error."""
    result: Any = None
    failure: Exception | None = None
    if coll.rank == root:
        try:
            result = await steps()
        except Exception as error:
            failure = error

    def outcome(_: list[None]) -> Any:
        if failure is not None:
            raise failure
        return result

    shared: T = await agree(coll, None, outcome, root=root)
    return shared


def start_collective(
    coll: CollectiveContext,
    steps: Callable[[CollectiveContext], Awaitable[T]],
    withdraw: Callable[[], bool] | None = None,
) -> Operation[T]:
    """Take a context's next sequence number, and run `steps` on a private context."""
    private = coll.fork()
    coroutine: Any = run_collective(private, steps)
    try:
        return start(coroutine, withdraw)
    except BaseException as error:
        # A signal handler's exception may have struck before the coroutine's own `try`.
        if not (coroutine.cr_suspended or coroutine.cr_running):
            abort(private, error)
        raise


async def run_collective(
    private: CollectiveContext, steps: Callable[[CollectiveContext], Awaitable[T]]
) -> T:
    """Run `steps` on a context that serves this call alone, and abort if they raise."""
    try:
        return await steps(private)
    except GeneratorExit:  # a coroutine that is collected, as in a forked child, must send nothing
        raise
    except BaseException as error:
        abort(private, error)
        raise


def abort(private: CollectiveContext, error: BaseException) -> None:
    """Leave a call: fail the peers that would wait for this rank, unless they have the error."""
    if vars(error).get(_KNOWN_TO) == private.id:
        return
    vars(error)[_KNOWN_TO] = private.id
    for coll in (private,) if private.remote is None else (private, private.local_coll):
        for _ in range(_ABORTED_COLLECTIVES):
            coll.abort(error)


def is_known_broken(coll: CollectiveContext) -> bool:
    """Whether it is revoked, or a call has told the program of a member's death."""
    members = coll.membership.everyone
    return coll.context.is_revoked or any(peer.end_was_reported and peer.died for peer in members)
