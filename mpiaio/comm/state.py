"""What the handles of one communicator share."""

from _thread import RLock
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NoReturn, TypeVar, cast

from mpiaio import errors
from mpiaio._binding import NULL_CONTEXT, Context, message_hooks, withdraw_from_direct_calls
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.membership import Membership
from mpiaio.collectives.neighbors import Neighborhood
from mpiaio.comm.dynamic.disconnecting import JobReference
from mpiaio.constants import UNDEFINED
from mpiaio.objects.attributes import Attributes, AttributeTable
from mpiaio.objects.errhandler import Errhandling, Handler
from mpiaio.objects.hints import Hinted
from mpiaio.requests.handle_request import AsyncFreeing

_T = TypeVar("_T")


class _NullCollectiveContext:
    """Raises on any use, so that no collective has to look first."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise errors.null_communicator()


NULL_COLL = cast(CollectiveContext, _NullCollectiveContext())
_NULL_MEMBERSHIP = cast(Membership, NULL_COLL)


class CommState:
    """A communicator. It is unusable before `open` and after `close`."""

    __slots__ = (
        "_caching",
        "attributes",
        "cache",
        "coll",
        "context",
        "destinations",
        "errhandler",
        "hints",
        "is_connection",
        "job_reference",
        "membership",
        "name",
        "neighborhood",
        "send_buffer",
        "session",
        "sources",
        "topology",
    )

    def __init__(self, name: str = "") -> None:
        self.context: Context = NULL_CONTEXT
        self.coll = NULL_COLL
        self.membership = _NULL_MEMBERSHIP  # that of `coll`, for the inquiries
        self.name = name
        self.attributes: AttributeTable | None = None
        self.errhandler: Handler | None = None
        self.hints: dict[str, str] | None = None
        self.cache: dict[Hashable, Any] | None = None
        self._caching = RLock()
        self.send_buffer: Any = None
        self.session: Any = None  # the state of the session that its group came from
        self.job_reference: JobReference | None = None  # if it includes another job
        self.is_connection = False  # it is from `Spawn`, `Get_parent`, a port or `Join`
        self.topology: Any = None
        # A topology's neighbours, in the order of a neighbourhood collective's blocks.
        self.sources: list[int] | None = None
        self.destinations: list[int] | None = None
        self.neighborhood: Neighborhood | None = None  # made by the first such collective

    def open(self, coll: CollectiveContext) -> None:
        self.coll, self.membership = coll, coll.membership
        peers = coll.remote or coll.local
        self.context = Context(coll.id, coll.rank, peers, coll.communicator, bool(message_hooks))
        if coll.membership.foreign:
            self.job_reference = JobReference(coll.membership.foreign)

    def close(self) -> None:
        withdraw_from_direct_calls(self)
        self.membership = _NULL_MEMBERSHIP
        self.coll, self.context, self.cache = NULL_COLL, NULL_CONTEXT, None
        self.neighborhood = None
        if self.job_reference is not None:
            self.job_reference.close()
            self.job_reference = None

    def cached(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """A value of the library's own that lasts as long as the communicator."""
        # A value may hold a context, whose id would be retired if a second copy were dropped.
        with self._caching:
            if self.cache is None:
                self.cache = {}
            if key not in self.cache:
                self.cache[key] = make()
            return cast(_T, self.cache[key])


class CommBase(
    Attributes[CommState],
    Errhandling[CommState],
    Hinted[CommState],
    AsyncFreeing,
    null=CommState("MPI_COMM_NULL"),
    error=errors.ERR_COMM,
):
    """The base of the classes that each give `Comm` a family of calls."""

    __slots__ = ()

    @staticmethod
    @abstractmethod
    def _class_for(inter: bool, topology: int = UNDEFINED) -> Any:
        """The public class of such communicators, for the calls that make one. `Comm` knows it."""

    def _live(self) -> CommState:
        state = self._state
        if state.coll is NULL_COLL:
            raise errors.null_communicator()
        return state
