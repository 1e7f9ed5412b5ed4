"""The PMI-1 wire protocol, which Slurm's pmi2 plugin, MPICH's launchers and Flux speak."""

import binascii
import select
import socket
import threading
import time
from collections.abc import Callable

from mpiaio.runtime.bootstrap.manager_client import ManagerClient, Unanswered
from mpiaiod.wire import Refusal

# Slurm silently loses a request of over 1024 bytes, key and store name included.
_PIECE = 600

_REPLIES = {
    "init": "response_to_init",
    "get_my_kvsname": "my_kvsname",
    "get_appnum": "appnum",
    "get_universe_size": "universe_size",
    "put": "put_result",
    "get": "get_result",
    "barrier_in": "barrier_out",
    "publish_name": "publish_result",
    "unpublish_name": "unpublish_result",
    "lookup_name": "lookup_result",
    "finalize": "finalize_ack",
}


def _pieces(value: bytes) -> list[str]:
    """Values end at a space, so they go as base64. The first piece says how many there are."""
    text = binascii.b2a_base64(value, newline=False).decode().rstrip("=")
    pieces = [text[start : start + _PIECE] for start in range(0, len(text) or 1, _PIECE)]
    return [f"{len(pieces)}.{pieces[0]}", *pieces[1:]]


def _joined(piece_at: Callable[[int], str | None]) -> bytes | None:
    if (first := piece_at(0)) is None:
        return None
    count, _, text = first.partition(".")
    for index in range(1, int(count)):
        if (piece := piece_at(index)) is None:
            return None
        text += piece
    return binascii.a2b_base64(text + "==")


def _succeeded(reply: dict[str, str]) -> bool:
    """Slurm answers requests about names with `info`, and all others with `rc`."""
    return reply.get("rc", "0") == "0" and reply.get("info", "ok") == "ok"


class PmiClient(ManagerClient):
    """One request at a time, on the socket that the launcher has passed in PMI_FD."""

    def __init__(self, sock: socket.socket, rank: int, size: int, seconds: float) -> None:
        self.rank, self.size, self.seconds = rank, size, seconds
        self._socket = sock
        self._input = b""
        self._lock = threading.RLock()
        # A reply bears no number, so a late one could pass for that of the next such request.
        # These are the replies that are overdue. Until one has come, its request is not made again.
        self._overdue: set[str] = set()
        self._require("init", pmi_version=1, pmi_subversion=1)
        self._store = self._require("get_my_kvsname")["kvsname"]

    def appnum(self) -> int:
        return max(int(self._ask("get_appnum").get("appnum", 0)), 0)

    def universe_size(self) -> int:
        return int(self._ask("get_universe_size").get("size", 0))

    def put(self, key: str, value: bytes) -> None:
        for index, piece in enumerate(_pieces(value)):
            self._require("put", kvsname=self._store, key=f"{key}-{self.rank}.{index}", value=piece)

    def get(self, rank: int, key: str) -> bytes | None:
        return _joined(
            lambda i: self._field("value", "get", kvsname=self._store, key=f"{key}-{rank}.{i}")
        )

    def barrier(self) -> None:
        self._require("barrier_in")

    def publish(self, key: str, value: bytes) -> bool:
        return self.lookup(key) is None and all(
            _succeeded(self._ask("publish_name", service=f"{key}.{index}", port=piece))
            for index, piece in enumerate(_pieces(value))
        )

    def unpublish(self, key: str, value: bytes) -> None:
        for index in range(len(_pieces(value))):
            self._ask("unpublish_name", service=f"{key}.{index}")

    def lookup(self, key: str) -> bytes | None:
        return _joined(lambda i: self._field("port", "lookup_name", service=f"{key}.{i}"))

    def finalize(self) -> None:
        self._ask("finalize")

    def abort(self, status: int) -> None:
        """It has no reply. It takes no lock, as another thread may be waiting in a barrier."""
        self._send("abort", exitcode=status)

    def disown(self) -> None:
        self._socket.close()

    def _send(self, command: str, **fields: object) -> None:
        """In one write, which Slurm needs. So few short lines never fill the socket's buffer."""
        line = " ".join(f"{name}={value}" for name, value in {"cmd": command, **fields}.items())
        try:
            self._socket.sendall(f"{line}\n".encode(), socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
        except OSError:
            raise Refusal(f"the launcher closed its PMI connection before {command}") from None

    def _receive(self, command: str, deadline: float) -> dict[str, str] | None:
        """The next reply, or None at the deadline."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        while b"\n" not in self._input:
            left = deadline - time.monotonic()
            # The last look comes after the deadline: this process may have been stopped meanwhile.
            if poller.poll(min(max(left, 0), 3600) * 1000):
                try:
                    data = self._socket.recv(4096)
                except ConnectionError:
                    data = b""
                if not data:
                    raise Refusal(f"the launcher closed its PMI connection during {command}")
                self._input += data
            elif left <= 0:
                return None
        line, _, self._input = self._input.partition(b"\n")
        words = (word.partition("=") for word in line.decode(errors="replace").split())
        return {name: value for name, _, value in words}

    def _ask(self, command: str, **fields: object) -> dict[str, str]:
        with self._lock:
            while self._overdue and (reply := self._receive(command, 0)) is not None:
                self._overdue.discard(reply.get("cmd", ""))
            if (expected := _REPLIES[command]) not in self._overdue:
                late = set(self._overdue)
                self._overdue.add(expected)  # it stays there if a signal's handler raises
                self._send(command, **fields)
                deadline = time.monotonic() + self.seconds
                while (reply := self._receive(command, deadline)) is not None:
                    if reply.get("cmd") not in late:
                        self._overdue.remove(expected)
                        return reply
                    self._overdue.discard(reply["cmd"])
        raise Unanswered(f"the PMI request {command}", self.seconds)

    def _require(self, command: str, **fields: object) -> dict[str, str]:
        if not _succeeded(reply := self._ask(command, **fields)):
            raise Refusal(f"the launcher refused the PMI request {command}: {reply}")
        return reply

    def _field(self, name: str, command: str, **fields: object) -> str | None:
        reply = self._ask(command, **fields)
        return reply.get(name) if _succeeded(reply) else None
