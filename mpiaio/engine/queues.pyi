from typing import Any

from mpiaio.engine.operation import Operation
from mpiaio.errors import MPIError

class UnexpectedMessage:
    """The envelope of a message that no receive has matched."""

    context_id: int
    source: int
    tag: int
    nbytes: int
    signature: int  # of a collective's call, or 0
    sender_job: str
    sender_rank: int  # in that job's COMM_WORLD

def pending_operations() -> list[Operation[Any]]:
    """The sends, receives, probes and collectives that the engine has yet to complete."""

def unexpected_messages() -> list[UnexpectedMessage]:
    """In the order of their arrival."""

def unread_mismatch() -> MPIError | None:
    """A mismatch that was found after its call had returned, and that no later call raised."""

def largest_stranded_group() -> int:
    """Of those in which a receive from ANY_SOURCE is stranded (see `Receive`); 0 if none is."""

def fail_stranded(error: MPIError) -> None: ...
