from typing import Any

from mpiaio.datatypes.region import Region

def encode(obj: object, snapshot: bool) -> Region:
    """An object's payload. Unless it is a snapshot, it may point into the object's arrays."""

def decode(payload: Region | None) -> Any:
    """The object in a dense payload, which it may keep."""
