"""How a cancelled Accept or Connect loses nothing, on a communicator of any size.

Ranks cancel on their own, so one may read its result just as another gives up. The collective work,
a connection attempt, is therefore never cancelled: a program's call only waits for one. An attempt
that has lost its call goes to that rank's next call, with its result if it has one. While it has no
call at the root, the root leaves the port alone. If calls overlap, those behind a cancelled one
move up by one attempt. So each rank's n-th result is the same one, however many calls each has
cancelled on the way. The exception is a rank that cancels a call when a later attempt has ended: no
result waits for an earlier attempt, which may never get a connection.

For the same reason attempts are numbered among themselves, outside the order of the communicator's
collectives. A queue's state belongs to the control thread.
"""

import bisect
import heapq
import itertools
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from mpiaio import errors
from mpiaio._binding import Operation, finished, start
from mpiaio.collectives import agreement
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.constructors import connected_comm
from mpiaio.comm.contexts import watch_revocation
from mpiaio.comm.dynamic.arguments import port_of, timeout_of
from mpiaio.comm.state import CommBase, CommState
from mpiaio.engine import control_thread
from mpiaio.engine.context_ids import derive_id
from mpiaio.objects.errhandler import first_handler
from mpiaio.objects.info import InfoLike, hints_of
from mpiaio.runtime.streams import Deadline

T = TypeVar("T")

# The steps of accepting, or of connecting.
Steps = Callable[["Attempt"], Coroutine[Any, Any, CollectiveContext]]


class Arguments(NamedTuple):
    port: str = ""
    timeout: float | None = None
    interface: str | None = None


class PortCall(Operation[Any]):
    """One rank's Accept or Connect."""

    def __init__(
        self, queue: "AttemptQueue", comm: CommState, port: object, info: InfoLike
    ) -> None:
        self._queue = queue
        self.errhandler, self.session = first_handler(comm.errhandler), comm.session
        self.arguments = Arguments()
        self.invalid: Exception | None = None  # raised only if this rank is the root
        try:
            hints = hints_of(info)
            interface = hints.get("interface") or None
            self.arguments = Arguments(port_of(port), timeout_of(hints), interface)
        except Exception as error:
            self.invalid = error
        self.deadline = Deadline(self.arguments.timeout)
        self.attempt: Attempt | None = None
        control_thread.call_soon(partial(queue.add, self))
        # The root waits at a port, where a revocation does not show. It fails this receive.
        revocation = watch_revocation(comm.coll)
        revocation.then(self._end_if_revoked)
        self.then(lambda _: revocation.cancel())

    def _end_if_revoked(self, revocation: Operation[Any]) -> None:
        if isinstance(revocation.error, errors.Revoked):
            control_thread.call_soon(partial(self._leave_queue, revocation.error))

    def _leave_queue(self, error: Exception) -> None:
        if not self.done:
            self.fail(error)
            self._queue.withdraw(self)

    def withdraw(self) -> bool:
        if not (self.cancelled or self.consumed):
            self.cancelled = True
            self.finish()
            self.error = None
            control_thread.call_soon(partial(self._queue.withdraw, self))
        return self.cancelled

    def cancel(self) -> None:
        if not self.done:
            self.withdraw()


class Attempt:
    """One new intercommunicator in the making."""

    def __init__(
        self,
        coll: CollectiveContext,
        root: int,
        number: int,
        steps: Steps,
        call: PortCall,
        intercomm: type[CommBase],
        turn: Operation[None],
    ) -> None:
        self._intercomm = intercomm
        self.coll, self.root, self.number = coll, root, number
        self.nodes = {member.node for member in coll.local}
        self.call: PortCall | None = None
        self.ended = False  # the queue has seen its outcome
        self.port = ""  # known to all ranks, if each of them named a port and all named the same
        self.port_at_root = ""  # the port that the root has used, in any case
        self._deadline = Deadline()  # of the present call: cancelled when that call leaves
        self._deadline_used: Deadline | None = None  # of the call that the root last acted for
        self.all_name_the_port = False
        self._agreed_error: Exception | None = None
        self._has_call: Operation[tuple[PortCall, Deadline]] = Operation()
        self.next_turn: Operation[None] = Operation()  # the following attempt may begin its steps
        self.assign(call)
        self.outcome: Operation[Any] = start(self._run(steps, call.arguments.port, turn))

    async def _begin(self, port: str, turn: Operation[None]) -> None:
        try:
            # This also keeps the root from taking a client before all ranks are here.
            self.all_name_the_port = await agreement.agree(
                self.coll, port, lambda ports: len(set(ports)) == 1, root=self.root
            )
            await turn  # agreements may end in any order, but attempts must reach a port in theirs
        finally:
            control_thread.call_soon(self.next_turn.finish)

    async def _run(self, steps: Steps, port: str, turn: Operation[None]) -> Any:
        try:
            await self._begin(port, turn)
            return connected_comm(self._intercomm, await steps(self))
        except Exception as error:
            if error is not self._agreed_error:
                agreement.abort(self.coll, error)
            raise

    def assign(self, call: PortCall) -> None:
        self.call, call.attempt = call, self
        self._deadline = Deadline(call.deadline.remaining())
        self._has_call.finish((call, self._deadline))

    def unassign(self) -> None:
        if self.call is not None:
            self.call.attempt, self.call, self._has_call = None, None, Operation()
            self._deadline.cancel()

    def suits(self, call: PortCall) -> bool:
        return not self.port or call.arguments.port in ("", self.port)

    def was_for_its_call(self) -> bool:
        """Whether the root's last step was for the present call, and not for a cancelled one."""
        return self.call is not None and self._deadline_used is self._deadline

    async def next_call(self) -> tuple[Arguments, Deadline]:
        """At the root: wait for a call. The deadline is cancelled when that call leaves."""
        call, self._deadline_used = await self._has_call
        self.port_at_root = call.arguments.port
        self.port = self.port_at_root if self.all_name_the_port else ""
        if call.invalid is not None:
            raise call.invalid
        return call.arguments, self._deadline_used

    async def from_root(self, steps: Callable[[], Awaitable[T]]) -> T:
        """`agreement.from_root`, which also tells each rank the port of a result or an error."""

        async def outcome() -> tuple[T | None, agreement.ErrorRecord | None, str]:
            try:
                return await steps(), None, self.port
            except Exception as error:
                self._agreed_error = error
                return None, agreement.ErrorRecord.of(error), self.port

        result: Any
        result, failure, self.port = await agreement.from_root(self.coll, self.root, outcome)
        if failure is not None:
            self._agreed_error = self._agreed_error or failure.exception()
            raise self._agreed_error
        return result  # type: ignore[no-any-return]


class AttemptQueue:
    """Matches the calls of one kind, on one communicator and with one root, with attempts.

    Each waiting call has a running attempt. The other attempts, which cancelled calls have left,
    are idle while they run, and unclaimed once they have ended.
    """

    def __init__(
        self, coll: CollectiveContext, root: int, steps: Steps, intercomm: type[CommBase]
    ) -> None:
        self._intercomm = intercomm  # the class of the results
        self._membership, self._root, self._steps = coll.membership, root, steps
        self._has_other_ranks = coll.size > 1
        self._id = derive_id(coll.id, steps.__name__, root)
        self._numbers = itertools.count()
        self._next_turn: Operation[None] = finished(None)
        self._waiting: OrderedDict[PortCall, None] = OrderedDict()  # the oldest first
        self._idle: dict[int, Attempt] = {}
        self._idle_numbers: list[int] = []  # a heap, which may still hold those of ended attempts
        self._unclaimed: list[Attempt] = []  # by number

    def add(self, call: PortCall) -> None:
        self._waiting[call] = None
        self._find_attempt(call)

    def withdraw(self, call: PortCall) -> None:
        self._waiting.pop(call, None)
        if (attempt := call.attempt) is None:
            return
        if attempt.ended:  # the call has not read its result
            call.attempt = None
            self._offer(attempt)
        else:
            self._vacate(call, attempt)

    def forget(self, port: str) -> None:
        """Drop the results at a closed port, which no call will come for."""
        self._unclaimed = [attempt for attempt in self._unclaimed if attempt.port != port]

    def _find_attempt(self, call: PortCall) -> None:
        for attempt in self._unclaimed:
            if attempt.suits(call):
                if self._deliver(attempt, call):
                    self._unclaimed.remove(attempt)
                return
        while self._idle_numbers:
            if idle := self._idle.pop(heapq.heappop(self._idle_numbers), None):
                return idle.assign(call)
        number = next(self._numbers)
        coll = CollectiveContext(derive_id(self._id, number), self._membership)
        begun = Attempt(
            coll, self._root, number, self._steps, call, self._intercomm, self._next_turn
        )
        self._next_turn = begun.next_turn
        begun.outcome.then(lambda _: control_thread.call_soon(partial(self._ended, begun)))

    def _vacate(self, call: PortCall, attempt: Attempt) -> None:
        """Take a call off its running attempt, and move up the later calls for its port.

        A rank that has not cancelled has its oldest calls on the lowest attempts, so this one must
        too. If some rank names no port, all calls count as being for one port.
        """
        attempt.unassign()
        for waiting in self._waiting if self._has_other_ranks else ():
            if (later := waiting.attempt) is None or later.number < attempt.number:
                continue
            if waiting.arguments.port == call.arguments.port or not later.all_name_the_port:
                later.unassign()
                attempt.assign(waiting)
                attempt = later
        self._idle[attempt.number] = attempt
        heapq.heappush(self._idle_numbers, attempt.number)

    def _ended(self, attempt: Attempt) -> None:
        call, is_stale = attempt.call, not attempt.was_for_its_call()
        attempt.ended = True
        self._idle.pop(attempt.number, None)
        attempt.unassign()
        if call is None:
            self._offer(attempt)
        elif (is_stale and self._may_drop(attempt)) or not attempt.suits(call):
            self._offer(attempt)
            self._find_attempt(call)
        elif not self._deliver(attempt, call):
            self._offer(attempt)

    def _may_drop(self, attempt: Attempt) -> bool:
        """A cancelled call's error may go only if no other rank can have read its copy."""
        return attempt.outcome.error is not None and not self._has_other_ranks

    def _offer(self, attempt: Attempt) -> None:
        """Give an outcome that has lost its call to the oldest call that it suits, or keep it."""
        if self._may_drop(attempt):
            return
        while call := next(filter(attempt.suits, self._waiting), None):
            if self._deliver(attempt, call):
                return
        bisect.insort(self._unclaimed, attempt, key=attrgetter("number"))

    def _deliver(self, attempt: Attempt, call: PortCall) -> bool:
        """Complete a call. False if the outcome is still to be claimed."""
        del self._waiting[call]
        if call.attempt is not None:
            self._vacate(call, call.attempt)
        error = attempt.outcome.error
        if error is None and attempt.port_at_root not in ("", call.arguments.port):
            # Ranks that named no port take the connections in order, so the root cannot skip one.
            detail = (
                "a cancelled call has left a connection at another port, which must be taken "
                "first; to use several ports in any order, pass the port on every rank"
            )
            call.fail(errors.MPIError(errors.ERR_PORT, detail))
            return False
        call.attempt = attempt  # for `withdraw`, if the call is cancelled before it is read
        if error is not None:
            call.fail(error)
        else:
            comm = attempt.outcome.result()
            comm._state.errhandler, comm._state.session = call.errhandler, call.session
            call.finish(comm)
        return True
