from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Self, TypeVar, final

from mpiaio.collectives.builder import CollectiveCall, ScheduleCache
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.kernels import Reduction
from mpiaio.engine.context import Context
from mpiaio.engine.operation import Operation
from mpiaio.engine.peer import Peer

_T = TypeVar("_T")

NO_ROOT: int
NO_OP: int
USER_OP: int

class Action(IntEnum):
    """The kinds of step. The methods of `ScheduleBuilder` say what each does."""

    SEND = 0
    RECEIVE = 1
    RECEIVE_REDUCE = 2
    WAIT = 3
    WAIT_FOR_RECEIVES = 4
    COPY = 5
    REDUCE = 6
    SCRATCH = 7
    ITEMS = 8
    BYTES = 9
    RELEASE = 10

@final
class Schedule:
    """One rank's steps (`builder.Step`s) for a kind of call. It serves any number of runs."""

    name: str

    def __new__(
        cls,
        name: str,
        steps: Sequence[tuple[int, ...]],
        temporaries: int,
        signature: int,
        idle: bool,
        exact: bool,
        objects: bool,
    ) -> Self: ...

class CollectiveContextBase:
    """A context on which each collective has its own tag: its sequence number."""

    context: Context
    schedules: ScheduleCache

    def __init__(self, id: int, rank: int, peers: Sequence[Peer]) -> None: ...
    def prepare_in_place(
        self, call: CollectiveCall, values: BufferDescriptor, reduction: Reduction
    ) -> ScheduleRun[None]:
        """A reduction with no root, for the library's own use."""

    def abort(self, error: BaseException) -> BaseException:
        """Take the next sequence number for a call that cannot begin, and fail its peers."""

    def take_sequence_number(self, signature: int) -> int:
        """Take the next sequence number, for a call that sends nothing there."""

@final
class ScheduleRun(Operation[_T]):
    """One collective call: a schedule, and the slots that it runs on.

    For objects, slots are pickles or None, the operation's value is the list of them, and
    `reduction` turns a pair of slots into a pickle.
    """

    schedule: Schedule
    coll: CollectiveContextBase | None  # until it is done, so that it keeps no link open

    def __init__(
        self,
        coll: CollectiveContextBase,
        schedule: Schedule,
        slots: Sequence[BufferDescriptor | None],
        reduction: Reduction | Callable[[Any], BufferDescriptor] | None = None,
    ) -> None: ...
    def writes(self, start: int, stop: int) -> Self:
        """Name the slots that are outputs. An input that overlaps one is copied at each start."""

    def start(self) -> Self:
        """Take the context's next sequence number, and run up to the first wait."""

    def run(self) -> _T:
        """The blocking form: `block(self.start())`."""

    def repeat(self, coll: CollectiveContextBase) -> ScheduleRun[_T]:
        """Start a copy on another context of the same members. This one is never started."""
