"""The Win class."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Final, Self

from mpiaio import constants, errors
from mpiaio._binding import Exporter, Operation, Request, block, request_of, start
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import is_known_broken
from mpiaio.comm.group import Group
from mpiaio.constants import PROC_NULL
from mpiaio.datatypes.exposure import expose
from mpiaio.datatypes.memory import buffer
from mpiaio.datatypes.specs import Buffer
from mpiaio.engine import control_thread
from mpiaio.objects.attributes import Attributes
from mpiaio.objects.errhandler import Errhandling
from mpiaio.objects.hints import Hinted
from mpiaio.rma.accesses import Accesses
from mpiaio.rma.constructors import WinConstructors
from mpiaio.rma.state import NO_WINDOW, WinState
from mpiaio.rma.synchronization import Synchronization

if TYPE_CHECKING:
    from mpiaio.rma.window import Window


# How long a rank that leaves `async with` by an exception gives the others to do the same.
EXIT_TIMEOUT_SECONDS = 0.5


async def _free_after_exception(window: "Window") -> None:
    """Free a window in any epoch, and revoke it, so that no rank waits for this one in vain.

    The short wait lets ranks that are about to raise the same exception get that, not `Revoked`.
    """
    leaving = window.coll.derived("exception")
    timer = control_thread.call_later(EXIT_TIMEOUT_SECONDS, leaving.context.revoke)
    with contextlib.suppress(errors.MPIError):
        await inner.barrier(leaving)
    timer.cancel()
    window.coll.context.revoke()
    await window.free()


class Win(
    WinConstructors,
    Accesses,
    Synchronization,
    Attributes[WinState],
    Errhandling[WinState],
    Hinted[WinState],
    Exporter,
):
    """Memory that the ranks of a group access without its owner's program taking part.

    As a buffer, it is this rank's part. `with` and `async with` free it.
    """

    __slots__ = ("_exported",)

    def __new__(cls, win: "Win | None" = None) -> Self:
        return super().__new__(cls, win)

    def _free(self) -> Operation[None]:
        window = self._freeable().window
        if not is_known_broken(window.coll):
            window.check_freeable()
        return start(self._take_window().free())

    def _take_window(self) -> "Window":
        """Make this handle null and its aliases unusable. The caller frees what it returns."""
        self._delete_attributes()
        state = self._release()
        window, state.window = state.window, NO_WINDOW
        return window

    def Free(self) -> None:
        """With all ranks: end the window. Views of its memory stay valid for as long as they last.

        A window that is revoked, or of whose dead member the program has been told, is freed
        without an error, in any epoch. That revokes it for the other ranks.

        Raises:
            Exception: `ERR_RMA_SYNC` if an epoch is open, other than an unused one of `Fence`.
        """
        block(self._free())

    def Ifree(self) -> Request[None]:
        """Start `Free`."""
        return request_of(self._free())

    def _start_exit(self, after_exception: bool) -> Request[None] | None:
        if self._finalized or self._state.window is NO_WINDOW:
            self.free()
            return None
        if not after_exception:
            return self.Ifree()
        return request_of(start(_free_after_exception(self._take_window())))

    def _dispose(self) -> None:
        if self._state.window is NO_WINDOW:  # it was freed through another handle
            self._make_null()
        else:
            self.Free()

    def _export(self) -> tuple[int, int]:
        # NumPy may keep only the exporter, not the view, so the handle holds on to the memory.
        self._exported = memory = self._memory()
        return memory.address, memory.nbytes

    def _memory(self) -> buffer:
        window = self._state.window
        return window.memory_of(window.rank)[0]

    def tomemory(self) -> buffer:
        """Return this rank's part of the window. It is empty in a dynamic window."""
        memory = self._memory()
        memory._obj = self
        return memory

    def Shared_query(self, rank: int) -> tuple[buffer, int]:
        """Return a rank's part, for plain loads and stores, and its `disp_unit`.

        The part is empty if this process does not map it.

        Args:
            rank: `PROC_NULL` means the lowest rank whose part is not empty.

        Raises:
            Exception: `ERR_RMA_FLAVOR` for a dynamic window.
        """
        window = self._state.window
        if window.flavor == constants.WIN_FLAVOR_DYNAMIC:
            raise errors.MPIError(errors.ERR_RMA_FLAVOR, "a dynamic window has no parts to query")
        if rank == PROC_NULL:
            rank = next((target.rank for target in window.targets if target.size), 0)
        return window.memory_of(rank)

    def _dynamic(self) -> "Window":
        window = self._state.window
        if window.flavor != constants.WIN_FLAVOR_DYNAMIC:
            raise errors.MPIError(errors.ERR_RMA_FLAVOR, "the window is not from Create_dynamic")
        return window

    def Attach(self, memory: Buffer) -> None:
        """Add memory to a dynamic window, which keeps it alive. `Get_address` tells where it is.

        Raises:
            Exception: `ERR_RMA_ATTACH` if it overlaps memory that is attached.
        """
        window, array = self._dynamic(), buffer.frombuffer(memory)
        address, nbytes, elements = array.address, array.nbytes, expose(memory, True).elements
        if nbytes and not window.attach(address, nbytes, elements, array):
            detail = f"the {nbytes} bytes at {address:#x} overlap memory that is attached"
            raise errors.MPIError(errors.ERR_RMA_ATTACH, detail)

    def Detach(self, memory: Buffer) -> None:
        """Take memory out of a dynamic window.

        Raises:
            Exception: `ERR_BASE` if it is not attached.
        """
        window, array = self._dynamic(), buffer(memory)
        if array.nbytes and not window.detach(array.address):
            raise errors.MPIError(errors.ERR_BASE, f"no memory is attached at {array.address:#x}")

    def _predefined_attributes(self) -> Mapping[int, int]:
        base, size, disp_unit = self.attrs
        return {
            constants.WIN_BASE: base,
            constants.WIN_SIZE: size,
            constants.WIN_DISP_UNIT: disp_unit,
            constants.WIN_CREATE_FLAVOR: self.flavor,
            constants.WIN_MODEL: self.model,
        }

    @property
    def attrs(self) -> tuple[int, int, int]:
        """The address, the size and the `disp_unit` of this rank's part."""
        window = self._state.window
        own = window.targets[window.rank]
        return own.base, max(own.size, 0), own.disp_unit

    @property
    def flavor(self) -> int:
        """Which call made the window, as a `WIN_FLAVOR_` constant."""
        return self._state.window.flavor

    @property
    def model(self) -> int:
        """Always `WIN_UNIFIED`: there is one copy of the memory."""
        self._live()
        return constants.WIN_UNIFIED

    @property
    def group(self) -> Group:
        """The processes that made the window."""
        return Group._of(self._state.window.coll.local)

    @property
    def group_size(self) -> int:
        """The number of processes."""
        return self._state.window.size

    @property
    def group_rank(self) -> int:
        """This process's rank."""
        return self._state.window.rank

    def Get_group(self) -> Group:
        """Return `group`."""
        return self.group


WIN_NULL: Final = Win._predefine(Win._null, "WIN_NULL")
