from typing import Self

class Span:
    """Bytes at an address, offered through the buffer protocol. Empty until it is pointed."""

    _address: int
    _nbytes: int
    _readonly: bool
    _owner: object

    def _point_at(self, address: int, nbytes: int, readonly: bool, owner: object) -> Self: ...
    def _clear(self) -> None:
        """Become empty. The owner goes once no view of the bytes is left."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

def address_of(exporter: object) -> int:
    """Where a buffer's first element lies."""

def refuses_writing(exporter: object) -> bool:
    """Whether an object has the buffer protocol, but exports no writable bytes of any format."""

def capsule_address(capsule: object, name: bytes) -> int:
    """The pointer in a capsule of this name, or 0 for any other object."""
