from typing import Any

from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

def encode(obj: object, snapshot: bool) -> BufferDescriptor:
    """An object's payload. Unless it is a snapshot, it may point into the object's arrays."""

def decode(payload: BufferDescriptor | None) -> Any:
    """The object in a dense payload, which it may keep."""
