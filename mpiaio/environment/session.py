"""Sessions: a library's own way into MPI, which needs no `Init` and no `COMM_WORLD`."""

import operator
from typing import Any, Final, Self

from mpiaio import errors
from mpiaio._binding import Peer
from mpiaio.comm.group import Group
from mpiaio.comm.send_buffers import BufferAttachment
from mpiaio.environment import lifecycle
from mpiaio.objects.errhandler import Errhandler, Errhandling, Handler
from mpiaio.objects.info import INFO_NULL, Info, InfoLike, hints_of
from mpiaio.objects.text import text_of
from mpiaio.runtime import process

_PSETS = ("mpi://WORLD", "mpi://SELF")


class SessionState:
    __slots__ = ("errhandler", "hints", "send_buffer")

    def __init__(self, hints: dict[str, str], errhandler: Handler | None) -> None:
        self.hints = hints
        self.errhandler = errhandler
        self.send_buffer: Any = None


class Session(
    Errhandling[SessionState],
    BufferAttachment,
    null=SessionState({}, None),
    error=errors.ERR_SESSION,
):
    """Access to the process sets "mpi://WORLD" and "mpi://SELF". A `with` block finalizes it."""

    __slots__ = ()

    def __new__(cls, session: "Session | None" = None) -> Self:
        return super().__new__(cls, session)

    @classmethod
    def Init(cls, info: InfoLike = INFO_NULL, errhandler: Errhandler | None = None) -> Self:
        """Begin a session, and join the job if this process has not yet.

        Raises:
            Exception: `ERR_OTHER` if `MPI.Finalize` has made this process leave the job.
        """
        hints = hints_of(info) | {"thread_level": "MPI_THREAD_MULTIPLE"}
        state = SessionState(hints, cls._handler_or_default(errhandler))
        lifecycle.open_session(state)
        return cls._wrap(state)

    def Finalize(self) -> None:
        """End the session, which becomes `SESSION_NULL`."""
        lifecycle.close_session(self._release())

    def _dispose(self) -> None:
        self.Finalize()

    def _members_of(self, pset_name: str) -> tuple[Peer, ...]:
        self._live()
        name = text_of(pset_name, "the name of a process set")
        if name.lower() not in map(str.lower, _PSETS):
            raise errors.MPIError(errors.ERR_ARG, f"process set {name!r} is not one of {_PSETS}")
        return process.world_peers() if name.lower() == "mpi://world" else (process.own_peer(),)

    def Get_info(self) -> Info:
        """Return a copy of the session's hints."""
        return Info._wrap(dict(self._live().hints))

    def Get_num_psets(self, info: InfoLike = INFO_NULL) -> int:
        """Return the number of process sets."""
        self._live()
        return len(_PSETS)

    def Get_nth_pset(self, n: int, info: InfoLike = INFO_NULL) -> str:
        """Return the name of a process set, by its position."""
        self._live()
        if not 0 <= operator.index(n) < len(_PSETS):
            detail = f"there is no process set {n} among {len(_PSETS)}"
            raise errors.MPIError(errors.ERR_ARG, detail)
        return _PSETS[n]

    def Get_pset_info(self, pset_name: str) -> Info:
        """Return an info object whose "mpi_size" is the size of a process set."""
        return Info._wrap({"mpi_size": str(len(self._members_of(pset_name)))})

    def Create_group(self, pset_name: str) -> Group:
        """Return the group of a process set, for `Intracomm.Create_from_group`."""
        return Group._of(self._members_of(pset_name), self._state)


SESSION_NULL: Final = Session._predefine(Session._null, "SESSION_NULL")
