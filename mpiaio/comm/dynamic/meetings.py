"""Why a cancelled Accept or Connect loses nothing, on a communicator of any size.

Ranks cancel on their own, so one may read its result just as another gives up. The collective
work, a meeting, is therefore never cancelled: a call only waits for one. A meeting without a call
goes to that rank's next call, with its result if it has one; and while it has no call at the root,
the root leaves the port alone. So the n-th result that each rank reads is the same one, however
many calls each has cancelled on the way.

That is also why meetings are numbered among themselves, outside the order of the communicator's
collectives. A lobby's state belongs to the background thread.
"""

import itertools
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from mpiaio import errors
from mpiaio.collectives.team import Team
from mpiaio.comm.constructors import classes, new_comm
from mpiaio.comm.dynamic import rooted
from mpiaio.comm.dynamic.arguments import port_of, timeout_of
from mpiaio.comm.dynamic.lines import Limit
from mpiaio.comm.state import CommState
from mpiaio.engine import background
from mpiaio.engine.context_ids import derive_id
from mpiaio.engine.operation import Operation, start
from mpiaio.objects.errhandler import first_handler
from mpiaio.objects.info import Info, hints_of

T = TypeVar("T")

Conduct = Callable[["Meeting"], Coroutine[Any, Any, Team]]


class Wish(NamedTuple):
    """A call's arguments."""

    port: str
    timeout: float | None
    interface: str | None

    @classmethod
    def of(cls, port_name: object, info: Info) -> "Wish":
        hints = hints_of(info)
        return cls(port_of(port_name), timeout_of(hints), hints.get("interface") or None)


class Call(Operation[Any]):
    """One rank's Accept or Connect. Its arguments may be anything, but at the root."""

    def __init__(self, lobby: "Lobby", comm: CommState, port_name: object, info: Info) -> None:
        self._lobby = lobby
        self.errhandler, self.session = first_handler(comm.errhandler), comm.session
        self.wish = wish = rooted.attempt(lambda: Wish.of(port_name, info))
        self.port = wish.port if isinstance(wish, Wish) else ""
        self.deadline = Limit(wish.timeout if isinstance(wish, Wish) else None)
        self.meeting: Meeting | None = None
        background.call_soon(partial(lobby.enter, self))

    def retract(self) -> bool:
        if not (self.cancelled or self.consumed):
            self.cancelled = True
            self.finish()
            self.error = None
            background.call_soon(partial(self._lobby.withdraw, self))
        return self.cancelled

    def cancel(self) -> None:
        if not self.done:
            self.retract()


class Meeting:
    """One new intercommunicator in the making."""

    def __init__(self, team: Team, root: int, number: int, conduct: Conduct, call: Call) -> None:
        self.team, self.root, self.number = team, root, number
        self.call: Call | None = None
        self.nodes = {member.node for member in team.local}
        self.port = ""  # what it turned out to be about, if every rank can tell by its own call
        self.port_at_root = ""  # what it is about, whatever the others can tell
        self.acted_for: Limit | None = None
        self.limit = Limit()
        self._named_ports: list[str | Exception] = []  # at the root: by each rank
        self._turn: Operation[tuple[Wish | Exception, str, Limit]] = Operation()
        self.serve(call)
        self.outcome: Operation[Any] = start(self._hold(conduct, call.port))

    async def _hold(self, conduct: Conduct, port: str) -> Any:
        # The root takes no client before all ranks are here.
        self._named_ports = await rooted.gather(self.team, self.root, port)
        return new_comm(classes["Intercomm"], await conduct(self))

    def serve(self, call: Call) -> None:
        self.call, call.meeting = call, self
        self.limit = Limit(call.deadline.remaining())
        self._turn.finish((call.wish, call.port, self.limit))

    def dismiss(self) -> None:
        if self.call is not None:
            self.call.meeting, self.call, self._turn = None, None, Operation()
            self.limit.call_off()

    def suits(self, call: Call) -> bool:
        return not (self.port and call.port) or self.port == call.port

    async def turn(self) -> tuple[Wish, Limit]:
        """At the root: wait for a call. The limit is called off when that call leaves."""
        named = set(map(rooted.checked, self._named_ports))
        wish, port, limit = await self._turn
        self.port = port if len(named) == 1 else ""
        self.port_at_root, self.acted_for = port, limit
        return rooted.checked(wish), limit

    async def from_root(self, steps: Callable[[], Awaitable[T]]) -> T:
        outcome = await rooted.outcome_at_root(self.team, self.root, steps)
        self.port, outcome = await rooted.bcast(self.team, self.root, (self.port, outcome))
        return cast(T, rooted.checked(outcome))


class Lobby:
    """Pairs the calls of one kind, on one communicator and with one root, with meetings."""

    def __init__(self, team: Team, root: int, conduct: Conduct) -> None:
        self._team, self._root, self._conduct = team, root, conduct
        self._id = derive_id(team.id, conduct.__name__, root)
        self._numbers = itertools.count()
        self._calls: dict[Call, None] = {}  # those that wait, the oldest first
        self._meetings: dict[int, Meeting] = {}  # those whose result no call has

    def enter(self, call: Call) -> None:
        self._calls[call] = None
        self._pair()

    def withdraw(self, call: Call) -> None:
        self._calls.pop(call, None)
        if meeting := call.meeting:
            meeting.dismiss()
            call.meeting = None
            self._meetings = dict(sorted({**self._meetings, meeting.number: meeting}.items()))
        self._pair()

    def forget(self, port: str) -> None:
        """Drop the results that no call will come for."""
        for meeting in list(self._meetings.values()):
            if meeting.outcome.done and meeting.call is None and meeting.port == port:
                del self._meetings[meeting.number]

    def _pair(self) -> None:
        # Another thread may end a meeting meanwhile, but then this runs again.
        ended = [meeting for meeting in self._meetings.values() if meeting.outcome.done]
        for meeting in ended:
            self._hand_to_own_call(meeting)
        for meeting in ended:
            if meeting.number in self._meetings:
                self._hand_to(meeting, next(filter(meeting.suits, self._calls), None))
        idle = [m for m in self._meetings.values() if m.call is None and m not in ended]
        for call in [call for call in self._calls if call.meeting is None]:
            if idle:
                idle.pop(0).serve(call)
            else:
                self._begin(call)

    def _hand_to_own_call(self, meeting: Meeting) -> None:
        call = meeting.call
        # Only a rank that is alone may drop an earlier call's error: others may have read theirs.
        stale = call is None or meeting.acted_for is not meeting.limit
        meeting.dismiss()
        if stale and meeting.outcome.error is not None and self._team.size == 1:
            del self._meetings[meeting.number]
        elif call is not None and meeting.suits(call):
            self._hand_to(meeting, call)

    def _hand_to(self, meeting: Meeting, call: Call | None) -> None:
        if call is None:
            return
        if call.meeting is not None:
            call.meeting.dismiss()
        del self._calls[call]
        if meeting.outcome.error is None and meeting.port_at_root not in ("", call.port):
            # Ranks that named no port take the connections in order, so the root cannot skip one.
            detail = (
                "a cancelled call has left a connection at another port, which must be taken "
                "first; to use several ports in any order, pass the port on every rank"
            )
            call.fail(errors.MPIError(errors.ERR_PORT, detail))
            return
        del self._meetings[meeting.number]
        call.meeting = meeting  # it gives that back if it is cancelled before it is read
        if meeting.outcome.error is not None:
            call.fail(meeting.outcome.error)
        else:
            comm = meeting.outcome.result()
            comm._state.errhandler, comm._state.session = call.errhandler, call.session
            call.finish(comm)

    def _begin(self, call: Call) -> None:
        number = next(self._numbers)
        team = Team(derive_id(self._id, number), self._team.rank, self._team.local)
        meeting = self._meetings[number] = Meeting(team, self._root, number, self._conduct, call)
        meeting.outcome.then(lambda _: background.call_soon(self._pair))
