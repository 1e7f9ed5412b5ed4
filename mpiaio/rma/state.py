"""What the handles of one window share."""

from typing import TYPE_CHECKING, NoReturn, cast

from mpiaio import errors
from mpiaio.objects.handle import Handle
from mpiaio.requests.handle_request import AsyncFreeing

if TYPE_CHECKING:
    from mpiaio.objects.attributes import AttributeTable
    from mpiaio.objects.errhandler import Handler
    from mpiaio.rma.window import Window


def _unusable() -> errors.MPIError:
    return errors.MPIError(errors.ERR_WIN, "the window is null or was freed")


class _NoWindow:
    """Raises on any use, so that no access has to look first."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise _unusable()


NO_WINDOW = cast("Window", _NoWindow())


class WinState:
    __slots__ = ("attributes", "errhandler", "hints", "name", "window")

    def __init__(self, window: "Window", name: str = "") -> None:
        self.window, self.name = window, name
        self.attributes: AttributeTable | None = None
        self.errhandler: Handler | None = None
        self.hints: dict[str, str] | None = None


class WinBase(
    Handle[WinState], AsyncFreeing, null=WinState(NO_WINDOW, "MPI_WIN_NULL"), error=errors.ERR_WIN
):
    """The base of the classes that each give `Win` a family of calls."""

    __slots__ = ()

    def _live(self) -> WinState:
        if self._state.window is NO_WINDOW:
            raise _unusable()
        return self._state
