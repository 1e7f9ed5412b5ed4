"""`Request`: an operation in flight, to wait for, to test, or to await."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from mpiaio import errors
from mpiaio.constants import UNDEFINED
from mpiaio.engine import progress
from mpiaio.objects.handle import Handle
from mpiaio.objects.handle_table import HandleTable
from mpiaio.requests import completion
from mpiaio.requests.awaiting import Awaitable
from mpiaio.requests.future import FutureProtocol, T_co
from mpiaio.requests.status import Status
from mpiaio.requests.ticket import Ticket, request_of, tickets_of, use_classes

__all__ = ["REQUEST_NULL", "Request", "request_of"]

_NULL = Ticket()


class Request(
    FutureProtocol[T_co], Handle[Ticket], Awaitable, null=_NULL, error=errors.ERR_REQUEST
):
    """An operation in flight, and a future for its result.

    `Wait`, `Test`, equality and truth follow MPI: a request that has been waited for equals
    `REQUEST_NULL`. As a future it keeps its result, and can be awaited again.

    Args:
        request: Another handle of the same request.
    """

    __slots__ = ("_origin",)
    _origin: Any  # the object whose error handler sees this request's errors

    def __new__(cls, request: "Request[T_co] | None" = None) -> Self:
        self = super().__new__(cls, request)
        self._origin = None if request is None else request._origin
        return self

    def _identity(self) -> object:
        return self._state if self._state.alive else _NULL

    def _is_predefined(self) -> bool:
        return not self._state.alive

    def _is_constant(self) -> bool:
        return self is REQUEST_NULL

    def _live(self) -> Ticket:
        if not self._state.alive:
            raise self._error("the request is null, or was completed or freed")
        return self._state

    def __bool__(self) -> bool:
        return self._state.alive

    def __eq__(self, other: object, /) -> bool:
        if not isinstance(other, Request):
            return NotImplemented
        return self._identity() is other._identity()

    def __hash__(self) -> int:
        if self._state is _NULL:
            raise TypeError("a null request is unhashable")
        return object.__hash__(self._state)

    def __repr__(self) -> str:
        if self._state is _NULL:
            return "MPI.REQUEST_NULL"
        stage = (
            "cancelled" if self.cancelled() else "pending" if self._state.pending else "complete"
        )
        return f"<MPI.{type(self).__name__} {stage} at {id(self._state):#x}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self:
            return self._reduce_created()
        return "REQUEST_NULL" if self is REQUEST_NULL else (type(self), ())

    def Wait(self, status: Status | None = None) -> Literal[True]:
        """Wait until the operation is complete, and raise its error if it failed."""
        self._state.wait(status)
        return True

    def wait(self, status: Status | None = None) -> T_co:
        """Like `Wait`, and return the operation's object: None for a request that is not active."""
        operation = self._state.operation
        return operation.result() if self._state.wait(status) else None  # type: ignore[union-attr,return-value]

    def Test(self, status: Status | None = None) -> bool:
        """Return whether the operation is complete, and if so end the request as `Wait` does."""
        if complete := self._is_complete():
            self._state.collect(status)
        return complete

    def test(self, status: Status | None = None) -> tuple[bool, T_co | None]:
        """Like `Test`, and return the operation's object too."""
        if self._is_complete():
            return True, completion.collect_object(self._state, status)
        return False, None

    def Get_status(self, status: Status | None = None) -> bool:
        """Return whether the operation is complete, and leave the request as it is."""
        if complete := self._is_complete():
            self._state.describe(status)
        return complete

    def get_status(self, status: Status | None = None) -> bool:
        """The same as `Get_status`."""
        return Request.Get_status(self, status)

    def _is_complete(self) -> bool:
        if self._state.pending:
            progress.poll()
        return not self._state.pending

    def Cancel(self) -> None:
        """Ask to cancel a receive or a send that has not matched. The request must still be ended.

        The status tells whether it worked. A send that was already buffered is not cancelled.

        Raises:
            Exception: `ERR_REQUEST` if the request is null.
        """
        ticket = self._live()
        if ticket.active and ticket.operation is not None:
            ticket.operation.cancel()

    def Free(self) -> None:
        """Give up the request. An operation in flight still completes.

        Raises:
            Exception: `ERR_REQUEST` if the request is null.
        """
        ticket = self._live()
        if ticket.operation is not None:
            ticket.operation.release_buffer()
        ticket.active, ticket.starter = False, None
        if ticket.generalized:
            ticket.operation.release()  # type: ignore[union-attr]

    def free(self) -> None:
        """Like `Free`, but a null request is no error."""
        if self:
            Request.Free(self)

    @classmethod
    def Waitall(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> Literal[True]:
        """Wait for all of the requests, or until one fails.

        Raises:
            Exception: The first error, or `ERR_IN_STATUS` if `statuses` is given. Requests that
                are not complete then stay active.
        """
        tickets = tickets_of(requests)
        completion.wait_all(tickets)
        completion.collect_all(tickets, statuses)
        return True

    @classmethod
    def waitall(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> list[Any]:
        """Like `Waitall`, and return the objects."""
        tickets = tickets_of(requests)
        completion.wait_all(tickets)
        return completion.collect_objects(tickets, statuses)

    @classmethod
    def Testall(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> bool:
        """Return whether all of the requests are complete, and if so end them."""
        tickets = tickets_of(requests)
        if complete := completion.test_all(tickets):
            completion.collect_all(tickets, statuses)
        return complete

    @classmethod
    def testall(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> tuple[bool, list[Any] | None]:
        """Like `Testall`, and return the objects too."""
        tickets = tickets_of(requests)
        if completion.test_all(tickets):
            return True, completion.collect_objects(tickets, statuses)
        return False, None

    @classmethod
    def Get_status_all(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> bool:
        """Return whether all of the requests are complete, and leave them as they are."""
        tickets = tickets_of(requests)
        progress.poll()
        if complete := not any(ticket.pending for ticket in tickets):
            completion.describe_all(tickets, statuses)
        return complete

    @classmethod
    def get_status_all(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> bool:
        """The same as `Get_status_all`."""
        return Request.Get_status_all(requests, statuses)

    @classmethod
    def Waitany(cls, requests: Sequence["Request[Any]"], status: Status | None = None) -> int:
        """Wait for one of the requests, and return its index: `UNDEFINED` if none is active."""
        index, ticket = _any_of(requests, wait=True)
        (ticket or _NULL).collect(status)
        return index

    @classmethod
    def waitany(
        cls, requests: Sequence["Request[Any]"], status: Status | None = None
    ) -> tuple[int, Any]:
        """Like `Waitany`, and return the object too."""
        index, ticket = _any_of(requests, wait=True)
        return index, completion.collect_object(ticket or _NULL, status)

    @classmethod
    def Testany(
        cls, requests: Sequence["Request[Any]"], status: Status | None = None
    ) -> tuple[int, bool]:
        """End one complete request, if there is one.

        Returns:
            Its index or `UNDEFINED`, and whether `Waitany` would have returned at once.
        """
        index, ticket = _any_of(requests, wait=False)
        if ticket is not None:
            ticket.collect(status)
        return index, ticket is not None

    @classmethod
    def testany(
        cls, requests: Sequence["Request[Any]"], status: Status | None = None
    ) -> tuple[int, bool, Any | None]:
        """Like `Testany`, and return the object too."""
        index, ticket = _any_of(requests, wait=False)
        if ticket is None:
            return index, False, None
        return index, True, completion.collect_object(ticket, status)

    @classmethod
    def Get_status_any(
        cls, requests: Sequence["Request[Any]"], status: Status | None = None
    ) -> tuple[int, bool]:
        """Like `Testany`, but leave the request as it is."""
        index, ticket = _any_of(requests, wait=False)
        if ticket is not None:
            ticket.describe(status)
        return index, ticket is not None

    @classmethod
    def get_status_any(
        cls, requests: Sequence["Request[Any]"], status: Status | None = None
    ) -> tuple[int, bool]:
        """The same as `Get_status_any`."""
        return Request.Get_status_any(requests, status)

    @classmethod
    def Waitsome(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> list[int] | None:
        """Wait for at least one request, and end all that are complete.

        Returns:
            Their indices, or None if no request is active.
        """
        indices, tickets = _some_of(requests, wait=True)
        completion.collect_all(tickets, statuses)
        return indices

    @classmethod
    def waitsome(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> tuple[list[int] | None, list[Any] | None]:
        """Like `Waitsome`, and return the objects too."""
        indices, tickets = _some_of(requests, wait=True)
        return indices, None if indices is None else completion.collect_objects(tickets, statuses)

    @classmethod
    def Testsome(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> list[int] | None:
        """Like `Waitsome`, without waiting: the list may be empty."""
        indices, tickets = _some_of(requests, wait=False)
        completion.collect_all(tickets, statuses)
        return indices

    @classmethod
    def testsome(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> tuple[list[int] | None, list[Any] | None]:
        """Like `Testsome`, and return the objects too."""
        indices, tickets = _some_of(requests, wait=False)
        return indices, None if indices is None else completion.collect_objects(tickets, statuses)

    @classmethod
    def Get_status_some(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> list[int] | None:
        """Like `Testsome`, but leave the requests as they are."""
        indices, tickets = _some_of(requests, wait=False)
        completion.describe_all(tickets, statuses)
        return indices

    @classmethod
    def get_status_some(
        cls, requests: Sequence["Request[Any]"], statuses: list[Status] | None = None
    ) -> list[int] | None:
        """The same as `Get_status_some`."""
        return Request.Get_status_some(requests, statuses)


def _any_of(requests: Sequence[Request[Any]], wait: bool) -> tuple[int, Ticket | None]:
    """A complete request's index and ticket: the null one if none is active, None if all pend."""
    tickets = tickets_of(requests)
    index = completion.first_complete(tickets, wait)
    if index is None:
        return UNDEFINED, None
    return index, _NULL if index == UNDEFINED else tickets[index]


def _some_of(requests: Sequence[Request[Any]], wait: bool) -> tuple[list[int] | None, list[Ticket]]:
    tickets = tickets_of(requests)
    indices = completion.all_complete(tickets, wait)
    return indices, [tickets[index] for index in indices or ()]


Request._integers = HandleTable(
    errors.ERR_REQUEST, is_spent=lambda ticket: ticket is not _NULL and not ticket.alive
)
use_classes(Request, Status)

REQUEST_NULL: Request[None] = Request._predefine(_NULL, "REQUEST_NULL")
