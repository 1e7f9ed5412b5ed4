"""Control messages: a 4-byte length, then a msgpack map whose "op" says what it is.

A message with an "id" is a request. Its answer has the op "reply", the same id, and
an "error" if the request failed.
"""

import socket
from typing import Any

import msgpack

VERSION = 2
MAX_FRAME = 16 << 20
_HEADER = 4

Message = dict[str, Any]

NAME_OPS = ("publish", "unpublish", "lookup", "withdraw")


class Refusal(Exception):
    """Something cannot be done, for a reason that the text gives in the user's terms."""


class WrongCommand(Refusal):
    """The launcher's command line is at fault."""


def pack(message: Message) -> bytes:
    """One frame. Text that came from the system as undecodable bytes survives."""
    body: bytes = msgpack.packb(message, unicode_errors="surrogateescape")
    _check_size(len(body))
    return len(body).to_bytes(_HEADER, "big") + body


def _check_size(size: int) -> None:
    if size > MAX_FRAME:
        raise Refusal(f"a control message of {size} bytes is over the limit of {MAX_FRAME}")


def _unpack(body: bytes | bytearray) -> Message:
    try:
        message = msgpack.unpackb(body, unicode_errors="surrogateescape")
    except (ValueError, TypeError) as error:
        raise Refusal("a control message is not msgpack") from error
    if not isinstance(message, dict) or not isinstance(message.get("op"), str):
        raise Refusal("a control message names no operation")
    return message


def unpack(frame: bytes) -> Message:
    """The reverse of `pack`."""
    return _unpack(frame[_HEADER:])


class Decoder:
    """Cuts a stream of bytes into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> Message | None:
        """The next message, if all of it has arrived."""
        if len(self._buffer) < _HEADER:
            return None
        size = int.from_bytes(self._buffer[:_HEADER], "big")
        _check_size(size)
        if len(self._buffer) < _HEADER + size:
            return None
        body = self._buffer[_HEADER : _HEADER + size]
        del self._buffer[: _HEADER + size]
        return _unpack(body)


def _read_exactly(sock: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (piece := sock.recv(size - len(data))):
            raise ConnectionResetError("the daemon closed the connection")
        data += piece
    return data


def call(sock: socket.socket, op: str, **fields: Any) -> Message:
    """Ask on a blocking socket that is otherwise quiet. Reads nothing past the answer."""
    sock.sendall(pack({"op": op, "id": 0, **fields}), socket.MSG_NOSIGNAL)
    size = int.from_bytes(_read_exactly(sock, _HEADER), "big")
    _check_size(size)
    reply = _unpack(_read_exactly(sock, size))
    if "error" in reply:
        raise Refusal(reply["error"])
    return reply
