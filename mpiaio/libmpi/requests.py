"""The handles of requests, and the results of the calls that complete them."""

from collections.abc import Callable
from typing import Any

from mpiaio import MPI, errors
from mpiaio._binding import release_request_handle, store, store_array, yield_if_crowded

_Requests = list[MPI.Request[Any]]
_NULL = MPI.REQUEST_NULL.handle


def handle_of(request: MPI.Request[Any], owner: object) -> int:
    request._origin = owner
    return request.handle


def update(address: int, requests: _Requests) -> None:
    """Make null the program's handles of those that have ended."""
    for index, request in enumerate(requests):
        if not request:
            if request._state.spent:
                release_request_handle(request._handle, request._state)
            store(address + 4 * index, 4, _NULL)


def polled(found: bool) -> bool:
    """Compiled programs poll in tight loops, which must not keep a peer from its processor."""
    if not found:
        yield_if_crowded()
    return found


def matched(message: MPI.Message | None) -> tuple[bool, MPI.Message]:
    return polled(message is not None), MPI.MESSAGE_NULL if message is None else message


def _complete_now(requests: _Requests) -> list[int]:
    states = (request._state for request in requests)
    return [index for index, state in enumerate(states) if state.active and not state.pending]


def any_of(call: Callable[..., Any], requests: _Requests, index: int, status: object) -> bool:
    """The index is stored for a request that has failed too."""
    store(index, 4, MPI.UNDEFINED)
    active = [request._state.active for request in requests]
    try:
        result = call(requests, status)
    except errors.MPIError:
        store(index, 4, next(iter(_ended(requests, active) or _complete_now(requests)), None))
        raise
    found, flag = result if isinstance(result, tuple) else (result, True)
    store(index, 4, found)
    return polled(flag)


def some_of(
    call: Callable[..., Any], requests: _Requests, outcount: int, indices: int, statuses: object
) -> None:
    store(outcount, 4, 0)
    active = [request._state.active for request in requests]
    found = None
    try:
        found = call(requests, statuses)
    except errors.MPIError:
        found = sorted({*_ended(requests, active), *_complete_now(requests)})
        raise
    finally:
        store(outcount, 4, MPI.UNDEFINED if found is None else len(found))
        store_array(indices, 4, found, len(requests))
    polled(found != [])


def _ended(requests: _Requests, were_active: list[bool]) -> list[int]:
    return [at for at, each in enumerate(requests) if were_active[at] and not each._state.active]
