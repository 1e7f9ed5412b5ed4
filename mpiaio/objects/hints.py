"""The hints that communicators, windows and files remember."""

from typing import Protocol, TypeVar

from mpiaio.objects.handle import Handle
from mpiaio.objects.info import Info, InfoLike, hints_of


class HintState(Protocol):
    hints: dict[str, str] | None


S = TypeVar("S", bound=HintState)


class Hinted(Handle[S]):
    """An object that keeps the hints that it is given."""

    __slots__ = ()

    def Get_info(self) -> Info:
        """Return a copy of the object's hints."""
        return self.info

    def Set_info(self, info: InfoLike) -> None:
        """Add to the object's hints. It waits for nobody."""
        self.info = info

    @property
    def info(self) -> Info:
        """A copy of the object's hints. Assigning adds to them."""
        return Info._wrap(dict(self._live().hints or {}))

    @info.setter
    def info(self, info: InfoLike) -> None:
        state = self._live()
        state.hints = (state.hints or {}) | hints_of(info)
