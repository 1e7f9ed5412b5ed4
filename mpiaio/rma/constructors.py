"""The calls that make a window."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Self

from mpiaio import errors
from mpiaio._binding import Operation, block
from mpiaio.collectives.agreement import start_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.comm import COMM_SELF, Intracomm
from mpiaio.constants import (
    WIN_FLAVOR_ALLOCATE,
    WIN_FLAVOR_CREATE,
    WIN_FLAVOR_DYNAMIC,
    WIN_FLAVOR_SHARED,
)
from mpiaio.datatypes.sentinels import BOTTOM
from mpiaio.datatypes.specs import Bottom, Buffer
from mpiaio.objects.errhandler import first_handler
from mpiaio.objects.info import INFO_NULL, InfoLike, hints_of
from mpiaio.requests.handle_request import HandleRequest
from mpiaio.rma.state import WinBase, WinState

if TYPE_CHECKING:
    from mpiaio.rma.window import Window

# The standard has `Get_info` give these. No other value makes a window do less.
_DEFAULT_HINTS = {"accumulate_ordering": "rar,raw,war,waw", "accumulate_ops": "same_op_no_op"}


def _coll_for(comm: Intracomm) -> CollectiveContext:
    coll = Intracomm._state_of(comm).coll
    if coll.remote is not None:
        raise errors.MPIError(
            errors.ERR_COMM, "a window needs an intracommunicator: Merge it first"
        )
    return coll


class WinConstructors(WinBase):
    __slots__ = ()

    @classmethod
    def _start(
        cls,
        comm: Intracomm,
        hints: dict[str, str],
        steps: Callable[[CollectiveContext], Awaitable["Window"]],
    ) -> Operation[Self]:
        async def construct(private: CollectiveContext) -> Self:
            state = WinState(await steps(private))
            state.errhandler, state.hints = first_handler(), _DEFAULT_HINTS | hints
            return cls._wrap(state)

        return start_collective(_coll_for(comm), construct)

    @classmethod
    def _create(
        cls, flavor: int, memory: object, disp_unit: int, info: InfoLike, comm: Intracomm
    ) -> Operation[Self]:
        from mpiaio.rma.creation import create

        hints, memory = hints_of(info), None if memory is BOTTOM else memory
        return cls._start(comm, hints, lambda coll: create(coll, flavor, memory, disp_unit))

    @classmethod
    def _allocate(
        cls, flavor: int, size: int, disp_unit: int, info: InfoLike, comm: Intracomm
    ) -> Operation[Self]:
        from mpiaio.rma.creation import allocate

        hints = hints_of(info)
        contiguous = flavor == WIN_FLAVOR_SHARED and hints.get("alloc_shared_noncontig") != "true"
        return cls._start(
            comm, hints, lambda coll: allocate(coll, flavor, size, disp_unit, contiguous)
        )

    @classmethod
    def Create(
        cls,
        memory: Buffer | Bottom,
        disp_unit: int = 1,
        info: InfoLike = INFO_NULL,
        comm: Intracomm = COMM_SELF,
    ) -> Self:
        """Make a window on memory that each rank has. Every rank of `comm` must call it.

        Args:
            memory: A writable, contiguous buffer, which the window keeps alive. `None` for none.
            disp_unit: The bytes in one step of a displacement into this rank's part.
        """
        return block(cls._create(WIN_FLAVOR_CREATE, memory, disp_unit, info, comm))

    @classmethod
    def Icreate(
        cls,
        memory: Buffer | Bottom,
        disp_unit: int = 1,
        info: InfoLike = INFO_NULL,
        comm: Intracomm = COMM_SELF,
    ) -> HandleRequest[Self]:
        """Start `Create`."""
        return HandleRequest._of(cls._create(WIN_FLAVOR_CREATE, memory, disp_unit, info, comm))

    @classmethod
    def Allocate(
        cls, size: int, disp_unit: int = 1, info: InfoLike = INFO_NULL, comm: Intracomm = COMM_SELF
    ) -> Self:
        """Make a window on `size` new, zeroed bytes, which the ranks of a node access directly.

        Raises:
            Exception: `ERR_NO_MEM`, on every rank, if any rank's memory cannot be reserved.
        """
        return block(cls._allocate(WIN_FLAVOR_ALLOCATE, size, disp_unit, info, comm))

    @classmethod
    def Iallocate(
        cls, size: int, disp_unit: int = 1, info: InfoLike = INFO_NULL, comm: Intracomm = COMM_SELF
    ) -> HandleRequest[Self]:
        """Start `Allocate`."""
        return HandleRequest._of(cls._allocate(WIN_FLAVOR_ALLOCATE, size, disp_unit, info, comm))

    @classmethod
    def Allocate_shared(
        cls, size: int, disp_unit: int = 1, info: InfoLike = INFO_NULL, comm: Intracomm = COMM_SELF
    ) -> Self:
        """Like `Allocate`, for ranks of one node, which all see all parts: see `Shared_query`.

        The parts follow one another in rank order. With the hint `alloc_shared_noncontig` set to
        `true`, each begins on a new page.

        Raises:
            Exception: `ERR_RMA_SHARED` if the ranks are on several nodes.
        """
        return block(cls._allocate(WIN_FLAVOR_SHARED, size, disp_unit, info, comm))

    @classmethod
    def Iallocate_shared(
        cls, size: int, disp_unit: int = 1, info: InfoLike = INFO_NULL, comm: Intracomm = COMM_SELF
    ) -> HandleRequest[Self]:
        """Start `Allocate_shared`."""
        return HandleRequest._of(cls._allocate(WIN_FLAVOR_SHARED, size, disp_unit, info, comm))

    @classmethod
    def Create_dynamic(cls, info: InfoLike = INFO_NULL, comm: Intracomm = COMM_SELF) -> Self:
        """Make a window to which ranks `Attach` memory. Its displacements are addresses."""
        return block(cls._create(WIN_FLAVOR_DYNAMIC, None, 1, info, comm))

    @classmethod
    def Icreate_dynamic(
        cls, info: InfoLike = INFO_NULL, comm: Intracomm = COMM_SELF
    ) -> HandleRequest[Self]:
        """Start `Create_dynamic`."""
        return HandleRequest._of(cls._create(WIN_FLAVOR_DYNAMIC, None, 1, info, comm))
