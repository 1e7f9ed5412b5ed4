"""The calls of `Comm` that begin or end its dealings with another job."""

from typing import TYPE_CHECKING

from mpiaio._binding import Operation, Request, block, request_of, start
from mpiaio.comm.constructors import awaited_comm, new_comm
from mpiaio.comm.contexts import introduced_context
from mpiaio.comm.dynamic import disconnecting
from mpiaio.comm.dynamic.arguments import running_job
from mpiaio.comm.state import NULL_COLL, CommBase
from mpiaio.runtime import peers, process

if TYPE_CHECKING:
    from mpiaio.comm.comm import Intercomm

_parent: "Intercomm"


def meet_parents(intercomm: "type[Intercomm]") -> None:
    """Once this process has its world. It waits for nothing: the parents left all that it needs."""
    global _parent
    coll, parents = None, process.connections().address_vector.parents
    if parents is not None:
        remote = peers.import_peers(parents.members)
        coll = introduced_context(parents.context_id, process.world_peers(), remote)
    _parent = new_comm(intercomm, coll)
    if _parent:
        _parent._state.name = "MPI_COMM_PARENT"


class OtherJobs(CommBase):
    __slots__ = ()

    def _free(self) -> None:
        self._freeable()
        self._delete_attributes()
        self._release().close()

    @classmethod
    def Get_parent(cls) -> "Intercomm":
        """Return the communicator with those who spawned this job.

        It is null if nobody did, and once it has been freed or disconnected.
        """
        running_job()
        if _parent._state.coll is NULL_COLL:  # another handle has freed it
            _parent._make_null()
        return _parent

    def _disconnect(self) -> Operation[None]:
        self._freeable()
        state = self._live()
        parts = state.coll.fork(), state.context, state.job_reference
        self._free()
        return start(disconnecting.disconnect(*parts))

    def Disconnect(self) -> None:
        """Free the communicator, and wait until the other side has, and their messages are through.

        Every rank must call it; one that has finished counts as having done so. Messages that
        nobody has asked for are dropped. Once a spawned job shares no communicator with its parent,
        it outlives that parent's failure.

        Raises:
            Exception: `ERR_PROC_FAILED` if a process of the other job has died. The communicator
                is freed all the same.
        """
        block(self._disconnect())

    def Idisconnect(self) -> Request[None]:
        """The nonblocking `Disconnect`."""
        return request_of(self._disconnect())

    @classmethod
    def _join(cls, fd: int) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import joining

        running_job()
        return start(awaited_comm(cls._class_for(True), joining.join(joining.stream_on(fd))))

    @classmethod
    def Join(cls, fd: int) -> "Intercomm":
        """Return a communicator with the process at the other end of a socket, which calls it too.

        Args:
            fd: A connected stream socket with nothing in transit, and it is left so. The other
                end is told how to get into this job, so it must be one that you trust.

        Raises:
            Exception: `ERR_ARG` for any other descriptor; `ERR_PROC_FAILED` if the other end
                closes.
        """
        return block(cls._join(fd))

    @classmethod
    def Ijoin(cls, fd: int) -> "Request[Intercomm]":
        """The nonblocking `Join`."""
        return request_of(cls._join(fd))
