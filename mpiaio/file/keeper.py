"""The shared pointer and the locks of atomic mode. Rank 0 keeps both, and answers messages."""

import itertools
import threading
from typing import NamedTuple

import msgpack

from mpiaio import errors
from mpiaio.constants import LARGEST_TAG
from mpiaio.datatypes.region import Block, bytes_region
from mpiaio.engine import failures
from mpiaio.engine.channel import URGENT, Channel, Receive
from mpiaio.engine.endpoint import Endpoint
from mpiaio.engine.operation import Operation
from mpiaio.engine.services import Service
from mpiaio.file.constants import LARGEST_OFFSET

_QUESTIONS = 0  # their tag. Each names another tag for its answer.
_ADVANCE, _LOCK, _UNLOCK, _LEAVE = range(4)


class _Claim(NamedTuple):
    rank: int
    tag: int
    low: int
    high: int
    writing: bool

    def conflicts_with(self, other: "_Claim") -> bool:
        return (self.writing or other.writing) and self.low < other.high and other.low < self.high


class Keeper:
    """Rank 0's part. It works while the program is away."""

    def __init__(self, channel: Channel, position: int) -> None:
        self.position = position  # collective calls set it, while no question is under way
        self.deserted: Operation[None] = Operation()  # done when no rank will ask again
        self._channel = channel
        self._clients = {peer for peer in channel.peers if not peer.gone}
        self._claims: dict[_Claim, bool] = {}  # oldest first; True once granted
        self._mutex = threading.Lock()
        self._stop_watching = failures.on_gone(self._forget)
        self._service = Service(channel, _QUESTIONS, self._handle)

    def stop(self) -> None:
        self._service.stop()
        self._stop_watching()
        self.deserted.finish()

    def advance(self, etypes: int) -> int:
        position, self.position = self.position, min(self.position + etypes, LARGEST_OFFSET)
        return position

    def _handle(self, receive: Receive, question: Block) -> None:
        kind, tag, *arguments = msgpack.unpackb(memoryview(question))
        rank = receive.source
        if kind == _LEAVE:
            self._forget(self._channel.peers[rank])
        elif kind == _ADVANCE:
            self._answer(rank, tag, self.advance(arguments[0]))
        elif kind == _LOCK:
            self._update(add=_Claim(rank, tag, *arguments))
        else:
            self._update(released=(rank, tag))

    def _forget(self, peer: Endpoint) -> None:
        self._update()
        self._clients.discard(peer)
        if not self._clients:
            self.deserted.finish()

    def _update(self, add: _Claim | None = None, released: tuple[int, int] | None = None) -> None:
        """Grant each claim that conflicts with no older one, so that none starves."""
        peers, granted = self._channel.peers, []
        with self._mutex:
            if add is not None:
                self._claims[add] = False
            older: list[_Claim] = []
            for claim, held in list(self._claims.items()):
                if claim[:2] == released or peers[claim.rank].gone:
                    del self._claims[claim]
                    continue
                if not held and not any(map(claim.conflicts_with, older)):
                    self._claims[claim] = True
                    granted.append(claim)
                older.append(claim)
        for claim in granted:
            self._answer(claim.rank, claim.tag)

    def _answer(self, rank: int, tag: int, value: int = 0) -> None:
        self._channel.send(bytes_region(msgpack.packb(value)), rank, tag, URGENT)


class KeeperClient:
    """Every rank's part. Questions leave at the call, and are answered in order."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()

    def new_tag(self) -> int:
        return 1 + next(self._numbers) % LARGEST_TAG

    def _tell(self, *words: int) -> None:
        self._channel.send(bytes_region(msgpack.packb(words)), 0, _QUESTIONS, URGENT)

    def _ask(self, kind: int, tag: int, *arguments: int) -> Operation[Block]:
        answer = self._channel.recv_payload(0, tag)
        self._tell(kind, tag, *arguments)  # if that fails, so does the answer
        return answer

    def advance(self, etypes: int) -> Operation[Block]:
        """Move the shared pointer. The answer is where it was."""
        return self._ask(_ADVANCE, self.new_tag(), etypes)

    async def lock(self, tag: int, low: int, high: int, writing: bool) -> None:
        await answer_of(self._ask(_LOCK, tag, low, high, writing))

    def unlock(self, tag: int) -> None:
        """Give up the claim, granted or not. It has no answer."""
        self._tell(_UNLOCK, tag)

    def leave(self) -> None:
        """Promise to ask no more, so that rank 0 may end."""
        self._tell(_LEAVE, 0)


async def answer_of(asked: Operation[Block]) -> int:
    try:
        return int(msgpack.unpackb(memoryview(await asked)))
    except errors.MPIError as error:
        detail = f"the file's rank 0 keeps its shared pointer and its locks, and {error.detail}"
        raise errors.MPIError(error.error_class, detail) from None
