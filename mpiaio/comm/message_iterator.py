"""What `comm.messages()` returns. requests/callers.pxi knows this module by its name."""

from typing import TYPE_CHECKING, Any, Self

from mpiaio import errors
from mpiaio.comm.fault_tolerance import acknowledged_failures
from mpiaio.comm.state import CommState
from mpiaio.constants import ANY_SOURCE, PROC_NULL
from mpiaio.requests.status import Status

if TYPE_CHECKING:
    from mpiaio.comm.messages import PointToPoint


class MessageIterator:
    """Receives one object for each step. Between steps it has no receive posted and holds nothing.

    So a loop can be left in any way, and needs no `aclose`, as a generator would.
    """

    __slots__ = ("_comm", "_source", "_tag")

    def __init__(self, comm: "PointToPoint", source: int, tag: int) -> None:
        comm._state.context.validate(source, tag, True)
        self._comm, self._source, self._tag = comm, source, tag

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> tuple[Any, Status]:
        if self._source == PROC_NULL:
            raise StopAsyncIteration
        comm = self._comm
        request = comm.irecv(None, self._source, self._tag)
        request._origin = None  # the error handler must not see the error that only ends the loop
        try:
            return await request, request.status
        except errors.MPIError as error:
            if isinstance(error, errors.ProcessFailed) and self._have_finished(comm._state):
                raise StopAsyncIteration from None
            comm._run_errhandler(error)
            raise
        except BaseException:
            request.cancel()  # a task's cancellation has done so, but not the closing of this step
            raise

    def _have_finished(self, state: CommState) -> bool:
        """Whether the receive has failed only because its senders have come to their end."""
        if not (peers := state.context.peers):  # another task has freed the communicator
            return False
        if self._source != ANY_SOURCE:
            return peers[self._source].gone and not peers[self._source].died
        died = {peer for peer in peers if peer.died}
        others = [peer for peer in peers if peer is not state.coll.local[state.coll.rank]]
        return all(peer.gone for peer in others) and (
            not died or died.issubset(acknowledged_failures(state))
        )
