from typing import Any, TypeVar, final

from mpiaio.collectives.schedule import CollectiveContextBase
from mpiaio.engine.context import Context
from mpiaio.requests.request import Request
from mpiaio.requests.state import RequestState

_R = TypeVar("_R", bound=Request[Any])

@final
class PublishedComm:
    """Direct calls can use the communicator with this handle for as long as this object lasts."""

    def __init__(self, handle: int, context: Context, coll: CollectiveContextBase) -> None: ...

def request_of_handle(cls: type[_R], handle: int, for_python: bool = False) -> _R:
    """This promotes one that was started directly. With `for_python`, C may never release it."""

def release_request_handle(handle: int, state: RequestState) -> None: ...
def pending_direct_messages() -> list[tuple[bool, int, int, int]]:
    """Of each request that is not promoted: whether it sends, its context's id, rank and tag."""
