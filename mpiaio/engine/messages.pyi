from typing import Any, final

from mpiaio.engine.context import Context
from mpiaio.engine.operation import Operation
from mpiaio.engine.peer import Peer

@final
class MatchedMessage:
    """A message that a matched probe has taken out of matching."""

@final
class Send(Operation[None]):
    context_id: int
    peer: Peer | None  # until it is done
    dest: int
    send_tag: int

@final
class Receive(Operation[Any]):
    """A receive or a probe."""

    context: Context | None  # until its result is read
    wanted_source: int
    wanted_tag: int
    is_posted: bool  # it has matched nothing yet
    is_stranded: bool  # it is posted for ANY_SOURCE, and only this process is left to send

    def fail_if_posted(self, error: BaseException) -> None:
        """Fail it, if it is still posted."""

@final
class Exchange(Operation[Any]):
    receive: Operation[Any]
    send: Operation[None]
