"""The PMI-1 wire protocol, which Slurm's pmi2 plugin and MPICH's Hydra both speak."""

import binascii
import socket
import threading
from collections.abc import Callable

from mpiaiod.wire import Refusal

# Slurm silently loses a request of over 1024 bytes, key and store name included.
_PIECE = 600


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


class PmiClient:
    """One request at a time, from any thread. Only `barrier` waits for other ranks."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._lock = threading.RLock()
        self._require("init", pmi_version=1, pmi_subversion=1)
        self._store = self._require("get_my_kvsname")["kvsname"]

    def appnum(self) -> int:
        return max(int(self._ask("get_appnum").get("appnum", 0)), 0)

    def universe_size(self) -> int:
        """Not above 0 if the launcher does not know."""
        return int(self._ask("get_universe_size").get("size", 0))

    def put(self, key: str, value: bytes) -> None:
        """Others can get it after the next barrier."""
        for index, piece in enumerate(_pieces(value)):
            self._require("put", kvsname=self._store, key=f"{key}.{index}", value=piece)

    def get(self, key: str) -> bytes | None:
        return _joined(lambda i: self._field("value", "get", kvsname=self._store, key=f"{key}.{i}"))

    def barrier(self, timeout: float) -> None:
        """Raises TimeoutError, after which only `abort` is of any use."""
        with self._lock:
            self._socket.settimeout(timeout)
            self._require("barrier_in")
            self._socket.settimeout(None)

    def publish(self, key: str, value: bytes) -> bool:
        """Unlike a put, this is seen at once. False if the key is taken."""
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
        """Takes no lock, as another thread may be waiting in a barrier."""
        self._send("abort", exitcode=status)

    def close(self) -> None:
        self._socket.close()

    def _send(self, command: str, **fields: object) -> None:
        line = " ".join(f"{name}={value}" for name, value in {"cmd": command, **fields}.items())
        self._socket.sendall(f"{line}\n".encode(), socket.MSG_NOSIGNAL)  # Slurm needs one write

    def _ask(self, command: str, **fields: object) -> dict[str, str]:
        line = b""
        with self._lock:
            try:
                self._send(command, **fields)
                while not line.endswith(b"\n") and (data := self._socket.recv(4096)):
                    line += data
            except ConnectionError:
                pass
        if not line.endswith(b"\n"):
            raise Refusal(f"the launcher closed its PMI connection during {command}")
        words = (word.partition("=") for word in line.decode(errors="replace").split())
        return {name: value for name, _, value in words}

    def _require(self, command: str, **fields: object) -> dict[str, str]:
        if not _succeeded(reply := self._ask(command, **fields)):
            raise Refusal(f"the launcher refused the PMI request {command}: {reply}")
        return reply

    def _field(self, name: str, command: str, **fields: object) -> str | None:
        reply = self._ask(command, **fields)
        return reply.get(name) if _succeeded(reply) else None
