"""A communicator's references to other jobs, and Disconnect, which waits until it needs none.

The links themselves close in the core, with the last context that has their peer in it.
"""

from typing import Any
from weakref import WeakSet

from mpiaio import errors
from mpiaio._binding import Context, Operation, Peer, Receive, Send
from mpiaio.collectives import inner
from mpiaio.collectives.context import CollectiveContext
from mpiaio.constants import ANY_SOURCE
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_client

DISCONNECT_TAG = 0

_to_parent_job: "WeakSet[JobReference]" = WeakSet()  # of the communicators that are still open
process.on_world(_to_parent_job.clear)


class JobReference:
    """The members of one communicator that belong to other jobs."""

    def __init__(self, foreign: frozenset[Peer]) -> None:
        self.foreign = foreign
        parents = process.connections().address_vector.parents
        self.has_parent_job = parents is not None and any(
            peer.job == parents.root_job for peer in foreign
        )
        if self.has_parent_job:
            _to_parent_job.add(self)
        # No launcher reports on them: only a goodbye on a link tells their end from their death.
        for peer in foreign:
            process.watch_peer(peer)

    def close(self) -> None:
        _to_parent_job.discard(self)


async def disconnect(
    private: CollectiveContext | None, context: Context, reference: JobReference | None
) -> None:
    """For a communicator that has just been freed. A revoked one has no `private` context."""
    if reference and reference.has_parent_job and not _to_parent_job:
        # The launcher must hear this first: the parent may fail as soon as its own call returns.
        await daemon_client.release(process.job())
    if private is None:
        raise errors.Revoked()
    # A client may be a rank of its server's own job.
    foreign = reference.foreign if reference else frozenset(private.remote or ())
    if not foreign:
        await inner.barrier(private)
        return
    notices = Context(private.id, context.rank, context.peers, private.communicator)
    death = await _exchange_disconnects(notices, foreign)
    await _drain(context, foreign)  # also after a death: the living peers' sends wait for it
    if death is not None:
        raise death


async def _exchange_disconnects(context: Context, foreign: frozenset[Peer]) -> Exception | None:
    """Gives the first error, once every peer has answered or gone.

    Envelopes keep their order, so all that a peer has sent is here once this message is.
    """
    first = None
    ranks = [rank for rank, peer in enumerate(context.peers) if peer in foreign]
    for rank in ranks:
        context.send(b"", rank, DISCONNECT_TAG)
    for rank in ranks:
        try:
            await context.recv_payload(rank, DISCONNECT_TAG)
        except errors.MPIError as error:
            peer = context.peers[rank]
            has_finished = peer.gone and not peer.died  # which counts as disconnected
            if first is None and not has_finished:
                first = error
    return first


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
