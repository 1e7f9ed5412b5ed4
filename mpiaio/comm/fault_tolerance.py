"""User-level failure mitigation (ULFM): the calls with which survivors go on after a death."""

import itertools
import operator
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final, NamedTuple

from mpiaio import errors
from mpiaio._binding import Operation, Peer, Request, block, poll, request_of, start
from mpiaio.collectives.agreement import vote_among_survivors, write_vote
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.membership import membership_of
from mpiaio.comm.contexts import is_first_side
from mpiaio.comm.group import Group
from mpiaio.comm.pending_comm import PendingComm
from mpiaio.comm.state import CommBase, CommState
from mpiaio.datatypes.memory import buffer
from mpiaio.datatypes.specs import Buffer
from mpiaio.engine.context_ids import derive_id
from mpiaio.objects.errhandler import first_handler
from mpiaio.requests.handle_request import HandleRequest
from mpiaio.runtime import reported_ends

if TYPE_CHECKING:
    from mpiaio.comm.comm import Comm

_AGREE: Final = CollectiveCall("Agree", write_vote, sized=True, exact=True)
_SHRINK: Final = CollectiveCall("Shrink", write_vote, sized=True, exact=True)

_FLAG_BITS: Final = 32  # a flag is a C int
_FLAG_MASK: Final = (1 << _FLAG_BITS) - 1


class _Verdict(NamedTuple):
    """The same on all survivors, but for an intercommunicator's flag."""

    flag: int
    failed: list[Peer]  # they did not vote, or some voter knew of their end
    unacknowledged: list[Peer]  # those of them that some voter had not acknowledged


class _Failures:
    """What a rank knows of a communicator's failed members, and the context of its agreements.

    That context is not revoked with the communicator. It also has its own order of calls, since
    survivors may have left the other collectives at different points.
    """

    def __init__(self, coll: CollectiveContext) -> None:
        self._members = members = coll.membership.everyone
        # The communicator's messages have the context `id`, and its collectives `id + 1`.
        self._coll = CollectiveContext(coll.id + 2, membership_of(members))
        # Each group has its own flag, and an intercommunicator's ranks get the other group's.
        self._own_flag = 0 if is_first_side(coll) else _FLAG_BITS
        self._wanted_flag = self._own_flag if coll.remote is None else _FLAG_BITS - self._own_flag
        self._lock = threading.RLock()
        self._failed: dict[Peer, None] = {}  # in the order in which this rank learnt of them
        self._acknowledged = 0  # how many of them, from the first, the program has acknowledged
        self.shrinks = itertools.count()

    def failed(self, more: Iterable[Peer] = ()) -> list[Peer]:
        known = [peer for peer in self._members if peer.end_was_reported or peer.died]
        with self._lock:
            self._failed |= dict.fromkeys([*known, *more])
            return list(self._failed)

    def acknowledge(self, count: int | None) -> list[Peer]:
        """Acknowledge the first `count` failures, or all. Gives all that are acknowledged."""
        with self._lock:
            failed = self.failed()
            self._acknowledged = max(self._acknowledged, len(failed[:count]))
            return failed[: self._acknowledged]

    async def vote(self, call: CollectiveCall, flag: int) -> _Verdict:
        """Agree on the AND of the flags, and on which members have failed.

        Votes are ORed, so the low bits of a vote hold the complement of the flag, with one field
        for each group. Above them, each member has an octal digit: 1 if it is the voter, 2 if the
        voter knows that it has failed, and 4 unless the voter has acknowledged that.
        """
        members = self._members
        failed, acknowledged = set(self.failed()), set(self.acknowledge(0))
        bits = (~flag & _FLAG_MASK) << self._own_flag
        marks = [
            (rank == self._coll.rank) | (peer in failed) << 1 | (peer not in acknowledged) << 2
            for rank, peer in enumerate(members)
        ]
        bits |= int("".join(map(str, marks)), 8) << 2 * _FLAG_BITS
        bits = await vote_among_survivors(self._coll, call, bits, 2 * _FLAG_BITS + 3 * len(members))
        marks = [*map(int, f"{bits >> 2 * _FLAG_BITS:0{len(members)}o}")]
        gone = {peer: mark for peer, mark in zip(members, marks, strict=True) if mark & 3 != 1}
        self.failed(gone)
        flag = ~(bits >> self._wanted_flag) & _FLAG_MASK
        flag -= flag >> _FLAG_BITS - 1 << _FLAG_BITS  # a C int is signed
        return _Verdict(flag, list(gone), [peer for peer, mark in gone.items() if mark & 4])


def _failures_of(state: CommState) -> _Failures:
    return state.cached("failures", lambda: _Failures(state.coll))


def acknowledged_failures(state: CommState) -> list[Peer]:
    return _failures_of(state).acknowledge(0)


def _error_for(gone: list[Peer], coll: CollectiveContext, why: str) -> errors.ProcessFailed:
    names = ", ".join(f"rank {peer.rank} of job {peer.job}" for peer in gone)
    error = errors.ProcessFailed(detail=f"{why}: {names}")
    partners = coll.remote or coll.local
    error.ranks = tuple(rank for rank, peer in enumerate(partners) if peer in gone)
    return error


class FaultTolerance(CommBase):
    __slots__ = ()

    def Revoke(self) -> None:
        """Make the communicator's calls raise `Revoked` on all its ranks, also those that wait.

        One rank is enough, and it waits for nobody. That includes the windows on the communicator,
        and its files' collective calls, but no communicator that was made from it, except by `Dup`
        with a key. Its local calls still work, and so do `Agree` and `Shrink`.
        """
        self._live().coll.context.revoke()

    def Is_revoked(self) -> bool:
        """Return whether this rank has heard that the communicator is revoked."""
        context = self._live().context
        poll()
        return context.is_revoked

    def Get_failed(self) -> Group:
        """Return the members that this rank knows to have failed. Later calls only add to the end.

        A member that has finished counts too, once a call has missed it.
        """
        state = self._live()
        poll()
        failed = _failures_of(state).failed()
        reported_ends.report(failed)
        return Group._of(tuple(failed), state.session)

    def Ack_failed(self, num_to_ack: int | None = None) -> int:
        """Acknowledge the first members of `Get_failed`, and return how many are acknowledged.

        Those no longer fail `Agree`, or a receive from `ANY_SOURCE`.

        Args:
            num_to_ack: How many. By default, all.
        """
        state = self._live()
        if num_to_ack is not None and (num_to_ack := operator.index(num_to_ack)) < 0:
            raise errors.MPIError(errors.ERR_ARG, f"num_to_ack is {num_to_ack}, which is negative")
        poll()
        acknowledged = set(_failures_of(state).acknowledge(num_to_ack))
        reported_ends.report(acknowledged)
        peers = state.context.peers
        state.context.acknowledge([rank for rank, peer in enumerate(peers) if peer in acknowledged])
        return len(acknowledged)

    def _agree(self, flag: Buffer) -> Operation[int]:
        state, memory = self._live(), buffer.frombuffer(flag)
        if memory.nbytes * 8 != _FLAG_BITS:
            raise ValueError(f"the flag must be one C int, but it has {memory.nbytes} bytes")
        word, coll, failures = memoryview(memory).cast("i"), state.coll, _failures_of(state)

        async def steps() -> int:
            verdict = await failures.vote(_AGREE, word[0])
            word[0] = verdict.flag
            if verdict.unacknowledged:
                why = "not all ranks have acknowledged the end of"
                raise _error_for(verdict.unacknowledged, coll, why)
            return verdict.flag

        return start(steps())

    def Agree(self, flag: int) -> int:
        """With all survivors: return the bitwise AND of their flags.

        They get the same result or the same error, whoever dies meanwhile. On an
        intercommunicator, it is the AND of the other group's flags.

        Args:
            flag: It must fit a C int.

        Raises:
            ProcessFailed: If a member has failed, and not all have acknowledged that. `Get_failed`
                then has it.
        """
        word = memoryview(bytearray(_FLAG_BITS // 8)).cast("i")
        if not -(2 ** (_FLAG_BITS - 1)) <= operator.index(flag) < 2 ** (_FLAG_BITS - 1):
            raise OverflowError(f"the flag {flag} does not fit a C int")
        word[0] = flag
        return block(self._agree(word))

    def Iagree(self, flag: Buffer) -> Request[int]:
        """The nonblocking `Agree`.

        Args:
            flag: One C int. It gets the result, even if the request fails with `ProcessFailed`.
        """
        return request_of(self._agree(flag))

    def _shrink(self) -> "tuple[Comm, Operation[Comm]]":
        state = self._live()
        coll, failures = state.coll, _failures_of(state)
        smaller = CommState()
        smaller.errhandler, smaller.session = first_handler(state.errhandler), state.session
        comm: Comm = self._class_for(coll.remote is not None)._wrap(smaller)
        id = derive_id(coll.id, "shrink", next(failures.shrinks))

        async def steps() -> "Comm":
            failed = set((await failures.vote(_SHRINK, 0)).failed)
            if (own := coll.local[coll.rank]) in failed:
                raise _error_for([own], coll, "another rank has lost its link to this one")
            reported_ends.report(failed)
            local = tuple(peer for peer in coll.local if peer not in failed)
            remote = coll.remote and tuple(peer for peer in coll.remote if peer not in failed)
            if remote == ():
                comm._make_null()
            else:
                smaller.open(CollectiveContext(id, membership_of(local, remote)))
            return comm

        return comm, start(steps())

    def Shrink(self) -> "Comm":
        """With all survivors: return a communicator of the members that have not failed.

        They keep their order, and lose any topology. All survivors get the same members, of whom
        one may have died during the call. The result is null if a whole remote group has failed.
        """
        return block(self._shrink()[1])

    def Ishrink(self) -> "PendingComm[Comm]":
        """The nonblocking `Shrink`.

        Returns:
            A pair, as from `Idup`. The communicator is usable once its request is complete.
        """
        comm, operation = self._shrink()
        return PendingComm(comm, HandleRequest._of(operation))
