"""`Comm`: its identity and its end. Each family of calls comes from a base class."""

import operator
from collections.abc import Mapping
from typing import Any, Final, NoReturn, Self, cast

from mpiaio.comm.collective_movement import MovementCollectives
from mpiaio.comm.collective_objects import ObjectCollectives
from mpiaio.comm.collective_reductions import ReductionCollectives
from mpiaio.comm.constructors import Constructors, class_of, classes
from mpiaio.comm.dynamic.comm_calls import OtherJobs
from mpiaio.comm.group import Group, compare
from mpiaio.comm.messages import BufferMessages
from mpiaio.comm.object_messages import ObjectMessages
from mpiaio.comm.partitioned import PartitionedMessages
from mpiaio.comm.probes import Probes
from mpiaio.comm.send_buffers import BufferAttachment
from mpiaio.comm.state import NULL_TEAM, CommState
from mpiaio.constants import (
    ANY_SOURCE,
    APPNUM,
    CONGRUENT,
    IDENT,
    IO,
    LARGEST_TAG,
    LASTUSEDCODE,
    TAG_UB,
    UNDEFINED,
    UNEQUAL,
    UNIVERSE_SIZE,
    WTIME_IS_GLOBAL,
)
from mpiaio.objects.errhandler import Errhandling
from mpiaio.objects.error_codes import last_used_class
from mpiaio.objects.hints import Hinted
from mpiaio.runtime import process


class Comm(
    BufferMessages,
    ObjectMessages,
    Probes,
    PartitionedMessages,
    BufferAttachment,
    MovementCollectives,
    ReductionCollectives,
    ObjectCollectives,
    Constructors,
    OtherJobs,
    Errhandling[CommState],
    Hinted[CommState],
):
    """A group of ranks, and a space for their messages. A `with` block frees it.

    `Comm(comm)` is another handle for the same communicator, which is how a subclass adopts one.
    """

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        classes.setdefault(cls.__name__, cls)  # the library's own come first

    def __new__(cls, comm: "Comm | None" = None) -> Self:
        self = super().__new__(cls, comm)
        if self._state.team is not NULL_TEAM:
            actual = class_of(self._state)
            wanted = next(base for base in cls.__mro__ if base.__module__.startswith("mpiaio."))
            if not issubclass(actual, wanted):
                raise TypeError(f"expected MPI.{wanted.__name__}, got {actual.__name__}")
        return self

    @classmethod
    def _from_identity(cls, identity: Any) -> Self:
        actual = Comm if identity.team is NULL_TEAM else class_of(identity)
        return cast(Self, actual._wrap(identity))

    def _predefined_attributes(self) -> Mapping[int, Any]:
        job = process.job()
        return {
            TAG_UB: LARGEST_TAG,
            IO: ANY_SOURCE,
            WTIME_IS_GLOBAL: False,
            APPNUM: job.appnum,
            LASTUSEDCODE: last_used_class(),
            UNIVERSE_SIZE: job.universe_size,
        }

    @property
    def rank(self) -> int:
        """This process's rank in the (local) group."""
        return self._state.team.rank

    @property
    def size(self) -> int:
        """The number of ranks in the (local) group."""
        return self._state.team.size

    @property
    def group(self) -> Group:
        """The (local) group."""
        return Group._of(self._state.team.local, self._state.session)

    @property
    def is_inter(self) -> bool:
        """Whether it joins two groups."""
        return self._state.team.remote is not None

    @property
    def is_intra(self) -> bool:
        """Whether it has one group."""
        return not self.is_inter

    @property
    def topology(self) -> int:
        """`CART`, `GRAPH`, `DIST_GRAPH` or `UNDEFINED`."""
        topology = self._live().topology
        return UNDEFINED if topology is None else int(topology.kind)

    @property
    def is_topo(self) -> bool:
        """Whether it has a topology."""
        return self.topology != UNDEFINED

    def Get_rank(self) -> int:
        """Return `rank`."""
        return self._state.team.rank

    def Get_size(self) -> int:
        """Return `size`."""
        return self._state.team.size

    def Get_group(self) -> Group:
        """Return `group`."""
        return self.group

    def Is_inter(self) -> bool:
        """Return `is_inter`."""
        return self.is_inter

    def Is_intra(self) -> bool:
        """Return `is_intra`."""
        return self.is_intra

    def Get_topology(self) -> int:
        """Return `topology`."""
        return self.topology

    def Compare(self, comm: "Comm") -> int:
        """Compare with another communicator.

        Returns:
            `IDENT` for the same one, `CONGRUENT` for the same ranks, `SIMILAR` for the same
            processes in another order, else `UNEQUAL`.
        """
        first, second = self._live().team, self._state_of(comm).team
        if first is second:
            return IDENT
        if (first.remote is None) != (second.remote is None):
            return UNEQUAL
        local = compare(first.local, second.local)
        return max(CONGRUENT, local, compare(first.remote or (), second.remote or ()))

    def _dispose(self) -> None:
        if self._state.team is NULL_TEAM:  # another handle has freed it
            self._make_null()
        else:
            self.Free()

    def Free(self) -> None:
        """Free the communicator, at once. Operations that have begun on it still complete.

        Raises:
            Exception: `ERR_COMM` if it is null or predefined.
        """
        self._free()

    def Abort(self, errorcode: int = 0) -> NoReturn:
        """End every rank of this job at once.

        The job's status is the low eight bits of the error code, or 1 if those are 0.
        """
        process.abort(operator.index(errorcode))


COMM_NULL: Final = Comm._predefine(Comm._null, "COMM_NULL")
