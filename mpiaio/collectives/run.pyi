from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, final

from mpiaio.collectives.schedule import CollectiveContextBase, Schedule
from mpiaio.collectives.slots import Slots
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.kernels import Reduction
from mpiaio.engine.operation import Operation

_T = TypeVar("_T")

@final
class PreparedCall(Slots, Generic[_T]):
    """One collective call with its arguments parsed: a schedule, and the slots that it runs on.

    For objects, slots are pickles or None, the call's value is the list of its outputs, and
    `reduction` turns a pair of slots into a pickle.
    """

    decode: Callable[[Any], _T] | None  # turns that value into the result
    survives: bool  # it is an agreement that outlives deaths: see core/agreement.c

    def __init__(
        self,
        coll: CollectiveContextBase,
        schedule: Schedule,
        slots: Sequence[BufferDescriptor | None],
        reduction: Reduction | Callable[[Any], BufferDescriptor] | None = None,
    ) -> None: ...
    def start(self) -> ScheduleRun[_T]:
        """Take the context's next sequence number, and run up to the first wait."""

    def run(self) -> _T:
        """The blocking form: `block(self.start())`."""

    def repeat(self, coll: CollectiveContextBase) -> ScheduleRun[_T]:
        """Start it on another context of the same members, any number of times."""

@final
class ScheduleRun(Operation[_T]):
    """A collective call that has been started."""

    schedule: Schedule
    coll: CollectiveContextBase | None  # until it is done, so that it keeps no link open
