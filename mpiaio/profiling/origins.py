"""Which call made each request, so that a tool can tell what an await waits for."""

import weakref
from typing import Any, NamedTuple

from mpiaio._binding import Request
from mpiaio.diagnosis.sites import Site


class Origin(NamedTuple):
    """The call that returned a request. It keeps none of that call's arguments alive."""

    owner: str
    name: str
    site: Site


# By the id of the request's state, which all its handles share. A request cannot be a key itself,
# since its equality follows MPI's state. An entry goes with the handle that the call returned.
_origins: dict[int, tuple["weakref.ref[Request[Any]]", Origin]] = {}


def note(request: Request[Any], origin: Origin) -> None:
    """The first call stands: a later one, such as `fromint`, only gives another handle."""
    if (key := id(request._state)) not in _origins:
        forget = _origins.pop
        _origins[key] = weakref.ref(request, lambda _: forget(key, None)), origin


def origin_of(request: Request[Any]) -> Origin | None:
    entry = _origins.get(id(request._state))
    return None if entry is None else entry[1]
