"""Disconnect: waiting until a communicator has no more use for the other jobs' processes."""

from typing import Any

from mpiaio import errors
from mpiaio._binding import Channel, Endpoint, Operation, Receive, Send
from mpiaio.collectives import inner
from mpiaio.collectives.team import Team
from mpiaio.comm.dynamic import ties
from mpiaio.constants import ANY_SOURCE
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_client

FAREWELL_TAG = 0


async def disconnect(private: Team, channel: Channel, tie: ties.Tie | None) -> None:
    # A client may be a rank of its server's own job.
    foreign = tie.foreign if tie else frozenset(private.remote or ())
    if not foreign:
        await inner.barrier(private)
        return
    parents = process.connections().address_vector.parents
    if tie and parents and ties.is_last_with(parents.root_job, tie):
        await daemon_client.release(process.job())  # first: a parent may fail once it has returned
    await _exchange_farewells(Channel(private.id, channel.rank, channel.peers), foreign)
    await _drain(channel, foreign)


async def _exchange_farewells(channel: Channel, foreign: frozenset[Endpoint]) -> None:
    """Envelopes keep their order, so all that a peer has sent is here once its farewell is."""
    ranks = [rank for rank, peer in enumerate(channel.peers) if peer in foreign]
    for rank in ranks:
        channel.send(b"", rank, FAREWELL_TAG)
    for rank in ranks:
        try:
            await channel.recv_payload(rank, FAREWELL_TAG)
        except errors.MPIError:
            peer = channel.peers[rank]
            if peer.died or not peer.gone:  # one that has finished has left as well
                raise


async def _drain(channel: Channel, foreign: frozenset[Endpoint]) -> None:
    """End what can no longer match, and wait for what has."""
    channel.discard_messages()
    matched: list[Send | Receive] = []
    for operation in channel.pending():
        rank = operation.dest if isinstance(operation, Send) else operation.wanted_source
        peers = channel.peers if rank == ANY_SOURCE else [channel.peers[rank]]
        if isinstance(operation, Receive) and operation.is_posted:
            if foreign.issuperset(peers):
                detail = "it was disconnected before a message came for this receive"
                operation.refuse(errors.MPIError(errors.ERR_COMM, detail))
        elif not foreign.isdisjoint(peers):
            matched.append(operation)
    for operation in matched:
        await _ended(operation)


def _ended(operation: Operation[Any]) -> Operation[None]:
    """Done when the program's operation is, whose result stays unread."""
    ended: Operation[None] = Operation()
    operation.then(lambda _: ended.finish())
    return ended
