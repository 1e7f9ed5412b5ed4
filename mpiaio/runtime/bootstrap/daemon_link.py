"""A process's connection to its node's daemon."""

import contextlib
import itertools
import socket
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from mpiaio.engine import control_thread
from mpiaiod import wire
from mpiaiod.wire import Message

answerers: dict[str, Callable[[], Message]] = {}  # for what the daemon asks, by its op
_sockets_named = itertools.count()
_links: "WeakSet[DaemonLink]" = WeakSet()


def awaits_answer() -> bool:
    """Whether a request of this process is still with its daemon."""
    return any(link._asked for link in _links if not link.lost)


def answer_to(op: str) -> Message:
    try:
        return answerers.get(op, dict)()
    except (OSError, ImportError):  # out of descriptors, it can neither import nor read /proc
        return {}


class DaemonLink:
    """Any thread may send. Answers are handled in the control thread, after `listen`."""

    def __init__(self, sock: socket.socket, prefix: str, on_loss: Callable[[], object]) -> None:
        self.prefix = prefix  # files whose paths begin so are removed when this process ends
        self.lost = False
        self.on_notice: dict[str, Callable[[Message], object]] = {}  # by op; they need no answer
        self._socket = sock
        self._on_loss = on_loss
        self._sending = threading.RLock()
        self._decoder = wire.Decoder()
        self._ids = itertools.count(1)
        self._asked: dict[int, Callable[[Message], object]] = {}

    def new_socket_path(self) -> str:
        return f"{self.prefix}{next(_sockets_named)}"

    def call(self, op: str, **fields: Any) -> Message:
        """Ask and wait, before `listen`."""
        return wire.call(self._socket, op, **fields)

    def listen(self) -> None:
        _links.add(self)
        control_thread.watch(self._socket.fileno(), self._receive)

    def send(self, op: str, **fields: Any) -> None:
        """The daemon always reads, so this does not block for long."""
        frame = wire.pack({"op": op, **fields})
        with self._sending, contextlib.suppress(OSError):  # the reader notices a loss
            self._socket.sendall(frame, socket.MSG_NOSIGNAL)

    def ask(self, op: str, answered: Callable[[Message], object], **fields: Any) -> None:
        """Send a request. If the daemon is lost, the answer is an error."""
        number = next(self._ids)
        self._asked[number] = answered
        self.send(op, id=number, **fields)
        if self.lost:
            self._fail_requests()

    def disown(self) -> None:
        """In a forked child, which must not keep the connection open."""
        _links.discard(self)
        self._socket.close()

    def _receive(self) -> None:
        try:
            data = self._socket.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._decoder.feed(data)
        while message := self._decoder.take():
            if message["op"] == "reply":
                self._asked.pop(message["id"])(message)
            elif "id" not in message:
                self.on_notice[message["op"]](message)
            else:
                self.send("reply", id=message["id"], **answer_to(message["op"]))
        if not data:
            self.lost = True
            control_thread.unwatch(self._socket.fileno())
            with self._sending:
                self._socket.close()
            self._on_loss()
            self._fail_requests()

    def _fail_requests(self) -> None:
        for number in list(self._asked):
            if answered := self._asked.pop(number, None):
                answered({"error": "the daemon has gone"})
