from typing import final

def load_openssl(library: bytes) -> str | None:
    """Use the OpenSSL that this shared object is or depends on. If it cannot, it says why."""

@final
class Tls:
    """One end of TLS 1.3, with no I/O. Raises OSError for bytes that the other did not send."""

    def __new__(cls, is_server: bool, key: bytes) -> Tls: ...
    @property
    def wanted(self) -> int:
        """How many bytes to feed after a call that lacked some. They end within their record."""

    def feed(self, ciphertext: bytes) -> None: ...
    def handshake(self) -> tuple[bool, bytes]:
        """Whether it is over, and what to send to the other end."""

    def decrypt(self, size: int) -> bytes:
        """At most that many bytes, and none if it must be fed."""

    def encrypt(self, data: bytes) -> bytes: ...
