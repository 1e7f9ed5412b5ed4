"""Finding the messages that nobody receives. With synchronous sends, their sender can tell."""

from typing import Any, NamedTuple

from mpiaio import errors
from mpiaio.engine import progress
from mpiaio.engine.abandonment import CONTROL_CONTEXT, NOTICE_TAG
from mpiaio.engine.channel import SYNCHRONOUS, Channel
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation
from mpiaio.engine.services import Service
from mpiaio.requests.wait_set import WaitSet

_FINALIZING_TAG = NOTICE_TAG + 100  # a rank receives with this tag only once it is finalizing


class _Sent(NamedTuple):
    peer: Endpoint
    complaint: str


class LastSends:
    """The sends that have not been received."""

    def __init__(self) -> None:
        self._sends: dict[Operation[Any], _Sent] = {}

    def add(self, send: Operation[Any], channel: Channel, dest: int, tag: int, origin: str) -> None:
        complaint = f"unmatched message: rank {dest} has not received {origin}, with tag {tag}"
        self._sends[send] = _Sent(channel.peers[dest], complaint)
        send.notify(self._landed)

    def _landed(self, send: Operation[Any]) -> None:
        sent = self._sends.get(send)
        if sent and (send.error is None or sent.peer.died):
            del self._sends[send]

    def take_unmatched(self, send: Operation[Any]) -> str | None:
        sent = self._sends.pop(send, None)
        return sent.complaint if sent else None

    def explain(self, error: errors.MPIError, sends: list[Operation[Any]]) -> errors.MPIError:
        """Reword the error of a call that failed because its receiver has finished."""
        for send in sends:
            if send.error is error and (complaint := self.take_unmatched(send)):
                return errors.MPIError(error.error_class, f"strict: {complaint}: {error.detail}")
        return error

    def never_received(self) -> list[str]:
        """At the end. A buffered or freed send may still be received until its peer finalizes."""
        Service(Channel(CONTROL_CONTEXT, 0, ()), _FINALIZING_TAG, lambda receive, payload: None)
        finalizing: dict[Endpoint, Operation[None]] = {}
        complaints = []
        for send, (peer, complaint) in list(self._sends.items()):
            if peer not in finalizing:
                control = Channel(CONTROL_CONTEXT, 0, [peer])
                finalizing[peer] = control.send(b"", 0, _FINALIZING_TAG, SYNCHRONOUS)
            WaitSet([send, finalizing[peer]], needs_all=False).wait()
            send.cancel()
            progress.wait(send)
            if send.cancelled or (send.error is not None and not peer.died):
                complaints.append(complaint)
        return complaints
