from pickle import Pickler
from typing import Any, final

from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

@final
class Encoder:
    """Makes payloads with a pickler of this class. It takes one call at a time until one fails."""

    def __init__(self, pickler_class: type[Pickler]) -> None: ...
    def encode(self, obj: object, snapshot: bool) -> BufferDescriptor: ...

def encode(obj: object, snapshot: bool) -> BufferDescriptor:
    """An object's payload. Unless it is a snapshot, it may point into the object's arrays."""

def decode(payload: BufferDescriptor | None) -> Any:
    """The object in a dense payload, which it may keep."""
