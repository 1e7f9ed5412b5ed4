"""Waiting for several requests, and ending them together."""

from collections.abc import Sequence
from typing import Any

from mpiaio import errors
from mpiaio.constants import UNDEFINED
from mpiaio.engine import progress
from mpiaio.requests.gate import Gate
from mpiaio.requests.status import Status
from mpiaio.requests.ticket import Ticket, collect_complete, poll_all


def _pass_gate(tickets: list[Ticket], everything: bool) -> None:
    active = [ticket for ticket in tickets if ticket.active]
    if everything or all(ticket.generalized for ticket in active):
        refusals = [e for t in active if t.generalized and (e := _own_loop_error(t))]
        if refusals and (everything or len(refusals) == len(active)):
            raise refusals[0]
    operations = [ticket.operation for ticket in active if ticket.operation is not None]
    if operations:
        Gate(operations, len(operations) if everything else 1).wait()


def _own_loop_error(ticket: Ticket) -> RuntimeError | None:
    try:
        ticket.operation.check_waitable()  # type: ignore[union-attr]
    except RuntimeError as error:
        return error
    return None


def wait_all(tickets: list[Ticket]) -> None:
    """Wait until all are complete, or one has failed."""
    if not poll_all(tickets):
        _pass_gate(tickets, everything=True)


def test_all(tickets: list[Ticket]) -> bool:
    """Whether `wait_all` would return at once."""
    progress.poll()
    return not any(ticket.pending for ticket in tickets) or any(map(_has_failed, tickets))


def _has_failed(ticket: Ticket) -> bool:
    operation = ticket.operation
    return ticket.active and operation is not None and operation.error is not None


def first_complete(tickets: list[Ticket], wait: bool) -> int | None:
    """The index of a complete request; UNDEFINED if none is active; None if all are pending."""
    progress.poll()
    while True:
        found: int | None = UNDEFINED
        for index, ticket in enumerate(tickets):
            if ticket.pending:
                found = None
            elif ticket.active:
                return index
        if found is not None or not wait:
            return found
        _pass_gate(tickets, everything=False)


def all_complete(tickets: list[Ticket], wait: bool) -> list[int] | None:
    """The indices of the complete requests, or None if none is active."""
    if first_complete(tickets, wait) == UNDEFINED:
        return None
    return [index for index, ticket in enumerate(tickets) if ticket.active and not ticket.pending]


def status_slots(statuses: Sequence[Status] | None, count: int) -> list[Status | None]:
    """Where each of `count` statuses goes. A list that is too short grows."""
    if statuses is None:
        return [None] * count
    if isinstance(statuses, list):
        statuses += [Status() for _ in range(count - len(statuses))]
    return [*statuses[:count], *[None] * (count - len(statuses))]


def describe_all(tickets: list[Ticket], statuses: Sequence[Status] | None) -> None:
    for ticket, status in zip(tickets, status_slots(statuses, len(tickets)), strict=True):
        ticket.describe(status)


def collect_all(tickets: list[Ticket], statuses: Sequence[Status] | None) -> None:
    """End every complete request, and then raise if one failed."""
    slots = None if statuses is None else status_slots(statuses, len(tickets))
    failure = collect_complete(tickets, slots)
    if failure is not None:
        if statuses is not None:
            raise errors.MPIError(errors.ERR_IN_STATUS, str(failure)) from failure
        raise failure


def collect_objects(tickets: list[Ticket], statuses: Sequence[Status] | None) -> list[Any]:
    """Like `collect_all`, and give the objects. A request that was not active gives None."""
    operations = [ticket.operation if ticket.active else None for ticket in tickets]
    collect_all(tickets, statuses)
    return [None if operation is None else operation.result() for operation in operations]


def collect_object(ticket: Ticket, status: Status | None) -> Any:
    operation = ticket.operation
    return operation.result() if ticket.collect(status) and operation is not None else None
