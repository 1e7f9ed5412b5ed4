from typing import final

from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.run import ScheduleRun
from mpiaio.datatypes.buffer_descriptor import BufferDescriptor
from mpiaio.datatypes.kernels import Reduction
from mpiaio.file.constants import Pointer
from mpiaio.requests.status import Status

VOTE_IN_FULL: int  # a rank has failed, wants a decision or makes another call: `agree` must follow
VOTE_TO_REPEAT: int  # all ranks do the access after the vote, even if they have done it before
VOTE_HAS_GAPS: int  # a rank's access might gain from aggregators

@final
class Vote:
    @property
    def run(self) -> ScheduleRun[None]: ...
    def flags(self) -> int:
        """The flags of all ranks together, once `run` has succeeded."""

@final
class Voter:
    """Casts a rank's votes on a context, each in one allreduce of two words."""

    def __init__(
        self,
        coll: CollectiveContext,
        allreduce: CollectiveCall,
        reduction: Reduction,
        word: BufferDescriptor,
    ) -> None: ...
    @property
    def coll(self) -> CollectiveContext: ...
    @property
    def votes(self) -> int:
        """How many it has cast or aborted."""

    def cast(self, name: bytes, flags: int, blocking: bool = False) -> Vote:
        """If the ranks differ in `name`, the result has `VOTE_IN_FULL`."""

    def abort(self, error: BaseException) -> None:
        """Fail the next vote on the other ranks."""

def access_briefly(
    accesses: object,
    where: int | Pointer,
    buf: object,
    writing: bool,
    collective: bool,
    status: Status | None,
) -> bool:
    """Do a blocking access at an offset, or at the rank's pointer, if it need not wait.

    That takes an idle file that is not in atomic mode, native data, a brief transfer and valid
    arguments. Otherwise this does nothing, and returns False. `accesses` is the file's `Accesses`.
    """
