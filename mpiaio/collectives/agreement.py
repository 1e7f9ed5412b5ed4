"""Collective calls of several steps, in which all ranks fail if one does.

Such a call is a coroutine on a private team: `start_collective` starts it. A rank reports a
failure of its own work to the next `agree`, which raises it everywhere. If the coroutine ends with
any other exception, the rank aborts the collectives that the others would still wait in.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Final, NamedTuple, Self, TypeVar

from mpiaio import errors
from mpiaio.collectives import allreduce, inner
from mpiaio.collectives.plan import TARGET, Call, Plan
from mpiaio.collectives.signatures import NO_ROOT
from mpiaio.collectives.team import Team
from mpiaio.datatypes.buffers import scratch_region
from mpiaio.datatypes.op import BOR
from mpiaio.datatypes.predefined import UINT64_T
from mpiaio.datatypes.reduction import reduction_for
from mpiaio.engine.operation import Operation, start

T = TypeVar("T")

# A vote is 64 bits, and the votes are ORed: two flags, a hash of the call's name, and that hash's
# complement. If the hashes differ, some bit is set both in their OR and in their complements' OR.
_NEEDS_GATHER: Final = 1
_NEEDS_BCAST: Final = 2
_HASH_BITS: Final = 31
_HASH_MASK: Final = (1 << _HASH_BITS) - 1
_HASH_MODULUS: Final = _HASH_MASK - 18  # a prime

# How many collectives `abort` fails. A peer can finish a collective that needs nothing of the
# aborting rank, such as a broadcast, and wait for it in a later one. Nobody can finish a vote
# without it, so the abort must reach the next vote: a call may have up to four collectives in a
# row (a gather, a broadcast and two of its own) that some rank can finish without another.
_ABORTED_COLLECTIVES: Final = 5

_KNOWN_TO: Final = "known_to_team"  # an exception's attribute: the id of a team that has been told
_ARGUMENT_ERRORS: Final = {"TypeError": TypeError, "ValueError": ValueError}


class Failure(NamedTuple):
    """An exception, in the form in which it goes to other ranks. Nothing of the program's does."""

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
        if rank is None:  # as where only the root's arguments count: all raise what it does
            for name, kind in _ARGUMENT_ERRORS.items():
                if isinstance(error, kind):
                    return cls(errors.ERR_ARG, str(error), name)
        error_class = errors.ERR_OTHER if isinstance(error, OSError) else errors.ERR_ARG
        return cls(error_class, f"{where}{error!r}")

    def exception(self) -> Exception:
        if self.builtin is not None:
            return _ARGUMENT_ERRORS[self.builtin](self.detail)
        return errors.MPIError(self.error_class, self.detail)


class _Verdict(NamedTuple):
    """What the root tells every rank."""

    decision: Any = None
    failure: Failure | None = None
    calls: list[str] | None = None  # each rank's, if they differ


def _write_vote(plan: Plan) -> None:
    """Two allreduces in a row, so that the survivors of a death get one verdict.

    A rank can pass on its vote and then die while it waits for a late rank, which fails an
    allreduce on some ranks only. But no rank begins the second allreduce before all have voted,
    and none can finish it without the dead rank.
    """
    allreduce.write(plan)
    plan.wait()
    allreduce.write(plan, TARGET, TARGET)


_VOTE = Call(inner.LABEL.format("agreement"), _write_vote, sized=True, exact=True)
_OR: Final = reduction_for(BOR, UINT64_T)
_WORD: Final = scratch_region(1, UINT64_T)


async def agree(
    team: Team,
    value: object = None,
    decide: Callable[[list[Any]], Any] | None = None,
    *,
    error: Exception | None = None,
    root: int = 0,
    call: str = "",
) -> Any:
    """Wait for all ranks of a private intra-team. Give each the same result, or raise on each.

    If no rank has a value, a decision to wait for or an error, only integers travel. A rank that
    is dead, or dies before the last rank has arrived, fails it everywhere. One that dies later can
    fail it on some ranks only; these abort, so the others fail in their next agreement.

    Args:
        value: This rank's contribution, which is pickled.
        decide: Runs at the root alone, if no rank has failed, on the list of all ranks' values.
            What it returns or raises, `agree` does on every rank.
        error: Why this rank has failed. It raises that itself, and the other ranks raise an
            MPIError with the class and text of the lowest failed rank's. A rank that has failed
            need not know the `value` or `decide` of the step that the others are in.
        call: The name of the call, where the team's own order cannot show that the ranks make
            the same one. If the names differ, all raise ERR_NOT_SAME: see `differing_calls`.
    """
    is_root = team.rank == root
    flags = 0 if is_root or (value is None and error is None) else _NEEDS_GATHER
    if error is not None or decide is not None:
        flags |= _NEEDS_BCAST
    name_hash = int.from_bytes(call.encode()) % _HASH_MODULUS
    vote = _WORD.scratch(1)
    word = memoryview(vote).cast("Q")
    word[0] = flags | name_hash << 2 | (name_hash ^ _HASH_MASK) << (2 + _HASH_BITS)
    try:
        await team.prepare(_VOTE, (vote, vote), NO_ROOT, _OR).start()
        flags = word[0]
        if (flags >> 2) & (flags >> (2 + _HASH_BITS)):
            flags = _NEEDS_GATHER | _NEEDS_BCAST
        if not flags & _NEEDS_BCAST:
            return None
        own = call, None if error is None else Failure.of(error, team.rank), value
        if flags & _NEEDS_GATHER:
            reports = await inner.gather(team, own, root)
        else:
            reports = [own if rank == root else (call, None, None) for rank in range(team.size)]
        verdict = _Verdict()
        if is_root:
            try:
                verdict = _judge(reports, decide)
            except Exception as raised:
                verdict, error = _Verdict(failure=Failure.of(raised)), raised
        verdict = _Verdict(*await inner.bcast(team, tuple(verdict), root))
    except Exception as raised:
        if error is None:
            abort(team, raised)
            raise
        abort(team, error)
        raise error from raised
    if verdict.failure is None:
        return verdict.decision
    if error is None or verdict.calls is not None:
        error = verdict.failure.exception()
        if verdict.calls is not None:
            vars(error)["calls"] = verdict.calls
    vars(error)[_KNOWN_TO] = team.id
    raise error


def _judge(reports: list[Any], decide: Callable[[list[Any]], Any] | None) -> _Verdict:
    calls, failures, values = map(list, zip(*reports, strict=True))
    try:
        require_same("collective call", calls)
    except errors.MPIError as mismatch:
        return _Verdict(failure=Failure.of(mismatch), calls=calls)
    if failure := next(filter(None, failures), None):
        return _Verdict(failure=failure)
    return _Verdict(None if decide is None else decide(values))


def require_same(what: str, values: list[Any]) -> None:
    """A check for a `decide`: raise ERR_NOT_SAME unless all ranks gave equal values."""
    for rank, value in enumerate(values):
        if value != values[0]:
            detail = f"the {what} is {values[0]!r} on rank 0, but {value!r} on rank {rank}"
            raise errors.MPIError(errors.ERR_NOT_SAME, detail)


def differing_calls(error: BaseException) -> list[str]:
    """Each rank's `call`, if `agree` raised this error because they differ. Otherwise empty."""
    calls: list[str] = vars(error).get("calls", [])
    return calls


async def from_root(team: Team, root: int, steps: Callable[[], Awaitable[T]]) -> T:
    """Take some steps at the root alone, and give every rank their result or their error."""
    result: Any = None
    failure: Exception | None = None
    if team.rank == root:
        try:
            result = await steps()
        except Exception as error:
            failure = error

    def outcome(_: list[None]) -> Any:
        if failure is not None:
            raise failure
        return result

    shared: T = await agree(team, None, outcome, root=root)
    return shared


def start_collective(team: Team, steps: Callable[[Team], Awaitable[T]]) -> Operation[T]:
    """Take one place in a team's order of collectives, and run `steps` on a private team."""
    return start(run_collective(team.fork(), steps))


async def run_collective(private: Team, steps: Callable[[Team], Awaitable[T]]) -> T:
    """Run `steps` on a team that serves this call alone, and abort if they raise."""
    try:
        return await steps(private)
    except GeneratorExit:  # a coroutine that is collected, as in a forked child, must send nothing
        raise
    except BaseException as error:
        abort(private, error)
        raise


def abort(private: Team, error: BaseException) -> None:
    """Leave a call: fail the peers that would wait for this rank, unless they have the error."""
    if vars(error).get(_KNOWN_TO) == private.id:
        return
    vars(error)[_KNOWN_TO] = private.id
    for team in (private,) if private.remote is None else (private, private.local_team):
        for _ in range(_ABORTED_COLLECTIVES):
            team.refuse(error)
