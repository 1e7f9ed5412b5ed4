"""Disconnect: waiting until a communicator has no more use for the other jobs' processes."""

from typing import Any

from mpiaio import errors
from mpiaio._binding import Context, Operation, Peer, Receive, Send
from mpiaio.collectives import inner
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.dynamic import job_references
from mpiaio.constants import ANY_SOURCE
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_client

DISCONNECT_TAG = 0


async def disconnect(
    private: CollectiveContext, context: Context, job_reference: job_references.JobReference | None
) -> None:
    # A client may be a rank of its server's own job.
    foreign = job_reference.foreign if job_reference else frozenset(private.remote or ())
    if not foreign:
        await inner.barrier(private)
        return
    parents = process.connections().address_vector.parents
    if job_reference and parents and job_references.is_last_with(parents.root_job, job_reference):
        await daemon_client.release(process.job())  # first: a parent may fail once it has returned
    await _exchange_disconnects(Context(private.id, context.rank, context.peers), foreign)
    await _drain(context, foreign)


async def _exchange_disconnects(context: Context, foreign: frozenset[Peer]) -> None:
    """Envelopes keep their order, so all that a peer has sent is here once this message is."""
    ranks = [rank for rank, peer in enumerate(context.peers) if peer in foreign]
    for rank in ranks:
        context.send(b"", rank, DISCONNECT_TAG)
    for rank in ranks:
        try:
            await context.recv_payload(rank, DISCONNECT_TAG)
        except errors.MPIError:
            peer = context.peers[rank]
            if peer.died or not peer.gone:  # one that has finished has left as well
                raise


async def _drain(context: Context, foreign: frozenset[Peer]) -> None:
    """End what can no longer match, and wait for what has."""
    context.discard_messages()
    matched: list[Send | Receive] = []
    for operation in context.pending():
        rank = operation.dest if isinstance(operation, Send) else operation.wanted_source
        peers = context.peers if rank == ANY_SOURCE else [context.peers[rank]]
        if isinstance(operation, Receive) and operation.is_posted:
            if foreign.issuperset(peers):
                detail = "it was disconnected before a message came for this receive"
                operation.fail_if_posted(errors.MPIError(errors.ERR_COMM, detail))
        elif not foreign.isdisjoint(peers):
            matched.append(operation)
    for operation in matched:
        await _ended(operation)


def _ended(operation: Operation[Any]) -> Operation[None]:
    """Done when the program's operation is, whose result stays unread."""
    ended: Operation[None] = Operation()
    operation.then(lambda _: ended.finish())
    return ended
