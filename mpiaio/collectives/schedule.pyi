from collections.abc import Sequence
from enum import IntEnum
from typing import Self, final

from mpiaio.collectives.builder import CollectiveCall, ScheduleCache
from mpiaio.collectives.run import PreparedCall
from mpiaio.collectives.slots import Layout
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.kernels import Reduction
from mpiaio.engine.context import Context
from mpiaio.engine.peer import Peer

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
    PROPOSE = 11

class CollectiveCallBase:
    """The fields of a `CollectiveCall` that the compiled calls read."""

    sized: bool
    layout: Layout
    send_layout: Layout  # it differs only in a neighbourhood allgather
    in_place: CollectiveCall | None  # if `IN_PLACE` takes other schedules

@final
class Schedule:
    """One rank's steps (`builder.Step`s) for a kind of call. It serves any number of runs."""

    name: str
    root: int  # as the call gave it

    @property
    def signature(self) -> int: ...
    def __new__(
        cls,
        name: str,
        root: int,
        steps: Sequence[tuple[int, ...]],
        temporaries: int,
        signature: int,
        idle: bool,
        exact: bool,
        objects: bool,
    ) -> Self: ...

class ScheduleCacheBase:
    """Schedules by call, root, size class and operation. A subclass has `build` for a new one."""

    def get(self, call: CollectiveCall, root: int, nbytes: int, op: int) -> Schedule: ...

class CollectiveContextBase:
    """A context on which each collective has its own tag: its sequence number."""

    context: Context
    schedules: ScheduleCache
    rank: int
    size: int
    partners: int  # how many blocks a gathered buffer has
    local: tuple[Peer, ...]
    remote: tuple[Peer, ...] | None

    def __init__(
        self, context: Context, rank: int, local: tuple[Peer, ...], remote: tuple[Peer, ...] | None
    ) -> None: ...
    def made_from(self, parent: CollectiveContextBase) -> Self:
        """Note that the running task has made it, in the order of the parent's collectives."""

    def role(self, root: int) -> tuple[bool, bool]:
        """Check a root. Is this rank the root, and is it among those that the root serves?"""

    def prepare_reduction(
        self,
        call: CollectiveCall,
        source: BufferDescriptor,
        target: BufferDescriptor,
        reduction: Reduction,
    ) -> PreparedCall[None]:
        """A reduction with no root, for the library's own use."""

    def abort(self, error: BaseException) -> BaseException:
        """Take the next sequence number for a call that cannot begin, and fail its peers."""

    def await_members(self, signature: int) -> None:
        """Wait until each member has come to the next sequence number, or has gone past it."""

    def take_sequence_number(self, signature: int) -> int:
        """Take the next sequence number, for a call that sends nothing there."""
