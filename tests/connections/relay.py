"""A TCP relay on loopback, which records what it passes on and may change it."""

import contextlib
import socket
import threading


def _copy(source, target, record, change):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            record += data
            target.sendall(change(data))
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


class Relay:
    """`change` is given each piece that goes to the server, and returns what to send instead."""

    def __init__(self, server):
        self.change = bytes
        self.to_server, self.to_client = bytearray(), bytearray()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = self._listener.getsockname()
        threading.Thread(target=self._serve, args=[tuple(server)], daemon=True).start()

    def _serve(self, address):
        while True:
            client, server = self._listener.accept()[0], socket.create_connection(address)
            for way in [
                (client, server, self.to_server, lambda data: self.change(data)),
                (server, client, self.to_client, bytes),
            ]:
                way[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_copy, args=way, daemon=True).start()

    def has_seen(self, data):
        return data in self.to_server or data in self.to_client
