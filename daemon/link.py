"""A connection that carries control messages both ways and never blocks."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from mpiaiod import wire
from mpiaiod.reactor import BufferedWriter, Reactor, read_some
from mpiaiod.wire import Message, Refusal

if TYPE_CHECKING:
    from mpiaiod.armor import Armor

T = TypeVar("T")
Handler = Callable[[Message], object]

MAX_BACKLOG = 4 * wire.MAX_FRAME
BEAT_SECONDS = 2
BEATS_MISSED = 8


class ControlLink:
    """Hands each message to the handler for its op, and owns its descriptors.

    A handler that raises Refusal answers its request with that error. Any other fault closes
    this link alone.
    """

    def __init__(
        self, reactor: Reactor, fd: int, output: int | None = None, armor: "Armor | None" = None
    ) -> None:
        """Talk on the socket `fd`, or read from the pipe `fd` and write to the pipe `output`."""
        self.handlers: Mapping[str, Handler] = {}
        self.on_close: Callable[[str], object] = lambda reason: None
        self.closed = False
        self.peer_suspended = False  # by Ctrl-Z, so its silence is no sign of its death
        self._reactor = reactor
        self._fd = fd
        self._armor = armor
        self._has_pipes = output is not None
        self._writer = BufferedWriter(reactor, fd if output is None else output)
        self._decoder = wire.Decoder()
        self._asked: dict[int, Handler] = {}
        self._last_id = 0
        self._silent_beats = 0
        os.set_blocking(fd, False)
        reactor.on_readable(fd, self.receive)

    def send(self, op: str, **fields: Any) -> None:
        if self.closed:
            return
        frame = wire.pack({"op": op, **fields})
        if len(self._writer.backlog) > MAX_BACKLOG:
            self._reactor.call_soon(lambda: self.close("it stopped reading"))
        else:
            self._writer.write(self._armor.wrap(frame) if self._armor else frame)

    def ask(self, op: str, answered: Handler, **fields: Any) -> None:
        """Send a request. It is always answered: with an error, if the link closes."""
        if self.closed:
            answered({"error": "the connection is closed"})
            return
        self._last_id += 1
        self.send(op, id=self._last_id, **fields)
        self._asked[self._last_id] = answered

    def reply(self, request: Message, /, **fields: Any) -> None:
        if "id" in request:
            self.send(**{**fields, "op": "reply", "id": request["id"]})

    def forward(self, message: Message, to: "ControlLink", **extra: Any) -> None:
        """Pass on a message that came from this link, and bring back its answer."""
        fields = {**message, **extra}
        if fields.pop("id", None) is None:
            to.send(**fields)
        else:
            to.ask(answered=lambda answer: self.reply(message, **answer), **fields)

    def start_heartbeat(self) -> None:
        """Send beats, and close when the other end has sent nothing for too long."""
        # Counting beats, not seconds, keeps a pause of this process from being blamed on the other.
        self._silent_beats = 0 if self.peer_suspended else self._silent_beats + 1
        if self._silent_beats > BEATS_MISSED:
            self.close(f"nothing was heard from it for {BEATS_MISSED * BEAT_SECONDS} s")
        elif not self.closed:
            if not self.peer_suspended:
                self.send("beat")
            self._reactor.call_later(BEAT_SECONDS, self.start_heartbeat)

    def receive(self) -> bool:
        """Handle some of what has arrived, and say whether there was anything."""
        if self.closed or (data := read_some(self._fd)) is None:
            return False
        if not data:
            self.close("the connection closed")
            return False
        self._silent_beats = 0
        try:
            self._decoder.feed(self._armor.unwrap(data) if self._armor else data)
            while not self.closed and (message := self._decoder.take()):
                self._dispatch(message)
        except Refusal as refusal:
            self.close(str(refusal))
        except Exception as error:
            self.close(f"a control message could not be handled: {error!r}")
        return True

    def close(self, reason: str) -> None:
        if self.closed:
            return
        self.closed = True
        self._reactor.on_readable(self._fd, None)
        self._writer.close()
        if self._has_pipes:
            os.close(self._fd)
        on_close, self.on_close, self.handlers = self.on_close, lambda reason: None, {}
        on_close(reason)
        while self._asked:
            self._asked.popitem()[1]({"error": reason})

    def _dispatch(self, message: Message) -> None:
        op = message["op"]
        if op == "reply":
            self._asked.pop(message["id"])(message)
        elif op in self.handlers:
            try:
                self.handlers[op](message)
            except Refusal as refusal:
                if "id" not in message:
                    raise
                self.reply(message, error=str(refusal))
        elif op != "beat":
            raise Refusal(f"{op[:40]!r} is not a known operation")


def ask_each(
    reactor: Reactor,
    whom: Collection[T],
    ask: Callable[[T, Handler], object],
    seconds: float,
    finished: Callable[[dict[T, Message]], object],
) -> None:
    """Send several requests, and call back once: when all are answered, or the time is up."""
    answers: dict[T, Message] = {}

    def finish() -> None:
        timer.cancel()
        finished(answers)

    def answered(who: T, answer: Message) -> None:
        if timer.callback:  # else the answer has come too late
            answers[who] = answer
            if len(answers) == len(whom):
                finish()

    timer = reactor.call_later(seconds if whom else 0, finish)
    for who in whom:
        ask(who, partial(answered, who))
