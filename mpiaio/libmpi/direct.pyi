from typing import Any, TypeVar

from mpiaio.requests.request import Request
from mpiaio.requests.state import RequestState

_R = TypeVar("_R", bound=Request[Any])

def withdraw_from_direct_calls(state: object) -> None:
    """For a communicator or a datatype that is being freed. Pending requests may still use it."""

def request_of_handle(cls: type[_R], handle: int, for_python: bool = False) -> _R:
    """This promotes one that was started directly. With `for_python`, C may never release it."""

def release_request_handle(handle: int, state: RequestState) -> None: ...
def pending_direct_messages() -> list[tuple[bool, int, int, int]]:
    """Of each request that is not promoted: whether it sends, its context's id, rank and tag."""
