"""The result of the calls that give a communicator at once, and a request beside it."""

from collections.abc import Generator
from typing import Any, Generic, NamedTuple, TypeVar

from mpiaio.comm.state import CommBase
from mpiaio.requests.handle_request import HandleRequest

C = TypeVar("C", bound=CommBase, covariant=True)


class PendingComm(NamedTuple, Generic[C]):
    """The pair that mpi4py's `Idup` and `Ishrink` return, which also stands for its request."""

    comm: C
    request: HandleRequest[C]

    def __await__(self) -> Generator[Any, None, C]:
        return self.request.__await__()

    async def __aenter__(self) -> C:
        try:
            return await self.request.__aenter__()
        except Exception:
            if self.request.done():
                self.comm.free()  # it exists although the call has failed
            raise

    async def __aexit__(self, *exception: object) -> None:
        await self.request.__aexit__(*exception)
