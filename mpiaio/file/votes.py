"""The vote with which a file's collective calls agree while nothing is amiss."""

from typing import Final

from mpiaio._binding import Vote, Voter
from mpiaio.collectives import allreduce, inner
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.datatypes.buffers import scratch_desc
from mpiaio.datatypes.op import BOR
from mpiaio.datatypes.predefined import UINT64_T
from mpiaio.datatypes.reduction import reduction_for

_VOTE: Final = CollectiveCall(inner.LABEL.format("vote"), allreduce.write, sized=True, exact=True)
_OR: Final = reduction_for(BOR, UINT64_T)
_WORD: Final = scratch_desc(1, UINT64_T)


def voter_on(coll: CollectiveContext) -> Voter:
    return Voter(coll, _VOTE, _OR, _WORD)


async def flags_of(vote: Vote, error: Exception | None) -> int:
    """Wait for a vote. If it fails, `error` takes precedence: why this rank had failed already.

    A death can fail it on some ranks only, so the caller must then abort the rest of the call.
    """
    try:
        await vote.run
    except Exception as raised:
        if error is None:
            raise
        raise error from raised
    return vote.flags()
