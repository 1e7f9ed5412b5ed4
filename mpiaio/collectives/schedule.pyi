from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Self, TypeVar, final

from mpiaio.collectives.plan import Call, Plans
from mpiaio.datatypes.kernels import Reduction
from mpiaio.datatypes.region import Region
from mpiaio.engine.channel import Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

NO_ROOT: int
NO_OP: int
USER_OP: int

class Action(IntEnum):
    """The kinds of step. The methods of `Plan` say what each does."""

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
class Program:
    """A finished plan. Its steps are `plan.Step`s."""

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

class Sequencer:
    """A channel on which each collective has its own tag: its sequence number."""

    channel: Channel
    plans: Plans

    def __init__(self, id: int, rank: int, peers: Sequence[Endpoint]) -> None: ...
    def prepare(
        self,
        call: Call,
        slots: tuple[Region, ...],
        root: int,
        reduction: Reduction | None = None,
        in_place: bool = True,
    ) -> Schedule[None]:
        """A call on buffers of the first slot's size. Unless it is in place, it writes slot 1."""

    def prepare_blocks(
        self, call: Call, slots: list[Any], root: int, nbytes: int, first_output: int, outputs: int
    ) -> Schedule[None]:
        """A call that moves blocks. `nbytes` is a size that all ranks agree on, or 0."""

    def refuse(self, error: BaseException) -> BaseException:
        """Take the next sequence number for a call that cannot begin, and fail its peers."""

    def enter(self, signature: int) -> int:
        """Take the next sequence number, for a call that sends nothing there."""

@final
class Schedule(Operation[_T]):
    """One collective call: a program, and the slots that it runs on.

    For objects, slots are pickles or None, the operation's value is the list of them, and
    `reduction` turns a pair of slots into a pickle.
    """

    program: Program
    team: Sequencer

    def __init__(
        self,
        team: Sequencer,
        program: Program,
        slots: Sequence[Region | None],
        reduction: Reduction | Callable[[Any], Region] | None = None,
    ) -> None: ...
    def writes(self, start: int, stop: int) -> Self:
        """Name the slots that are outputs. An input that overlaps one is copied at each start."""

    def start(self) -> Self:
        """Take the team's next sequence number, and run up to the first wait."""

    def repeat(self, team: Sequencer) -> Schedule[_T]:
        """Start a copy on another team of the same members. This one is never started."""
