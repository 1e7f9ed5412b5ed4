"""Finding the messages that nobody receives.

Strict mode makes every send synchronous, so a send that has not completed has not been received.
"""

import contextlib
from typing import Any, NamedTuple

from mpiaio import errors
from mpiaio._binding import SYNCHRONOUS, Context, Operation, Peer, WaitSet, start, wait
from mpiaio.constants import ANY_SOURCE
from mpiaio.engine.context_ids import derive_id
from mpiaio.runtime import process

_FINALIZING = derive_id(0, "finalizing")  # a rank receives in this context only once it finalizes


async def _answer_peers() -> None:
    """Complete the synchronous sends by which peers wait for this rank to begin finalizing."""
    addresses = process.connections().address_vector
    while not addresses.own.gone:
        others = [peer for peer in addresses.known() if peer is not addresses.own and not peer.gone]
        context = Context(_FINALIZING, 0, [addresses.own, *others])
        with contextlib.suppress(errors.MPIError):  # a peer has died, or the engine has stopped
            while True:
                await context.recv_payload(ANY_SOURCE, 0)


class _Sent(NamedTuple):
    peer: Peer
    complaint: str


class LastSends:
    """The sends that have not been received."""

    def __init__(self) -> None:
        self._sends: dict[Operation[Any], _Sent] = {}

    def add(self, send: Operation[Any], context: Context, dest: int, tag: int, origin: str) -> None:
        complaint = f"unmatched message: rank {dest} has not received {origin}, with tag {tag}"
        self._sends[send] = _Sent(context.peers[dest], complaint)
        send.notify(self._on_completion)

    def _on_completion(self, send: Operation[Any]) -> None:
        sent = self._sends.get(send)
        if sent and (send.error is None or sent.peer.died):
            self._sends.pop(send, None)

    def take_unreceived(self, send: Operation[Any]) -> str | None:
        sent = self._sends.pop(send, None)
        return sent.complaint if sent else None

    def explain(self, error: errors.MPIError, sends: list[Operation[Any]]) -> errors.MPIError:
        """Reword the error of a call that failed because its receiver has finished."""
        for send in sends:
            if send.error is error and (complaint := self.take_unreceived(send)):
                return errors.MPIError(error.error_class, f"strict: {complaint}: {error.detail}")
        return error

    def never_received(self) -> list[str]:
        """A complaint for each send that nobody receives. It is called when this rank finalizes.

        A buffered or freed send may be received until its peer finalizes, so this waits for that.
        """
        start(_answer_peers())
        finalizing: dict[Peer, Operation[None]] = {}
        complaints = []
        for send, (peer, complaint) in list(self._sends.items()):
            if peer not in finalizing:
                control = Context(_FINALIZING, 0, [peer])
                finalizing[peer] = control.send(b"", 0, 0, SYNCHRONOUS)
            WaitSet([send, finalizing[peer]], needs_all=False).wait()
            send.cancel()
            wait(send)
            if send.cancelled or (send.error is not None and not peer.died):
                complaints.append(complaint)
        return complaints
