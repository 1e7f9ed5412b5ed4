"""A port's name: where it is and its secret, as one word that a shell leaves alone."""

import base64
import zlib
from typing import NamedTuple

import msgpack

from mpiaio import errors

_PREFIX = "mpiaio1:"
_CHECKSUM_SIZE = 4


class Address(NamedTuple):
    secret: bytes
    node: str
    path: str
    tcp: list[tuple[str, int]]  # addresses and ports, the best first


def name_of(address: Address) -> str:
    body: bytes = msgpack.packb(address, unicode_errors="surrogateescape")
    checksum = zlib.crc32(body).to_bytes(_CHECKSUM_SIZE)
    return _PREFIX + base64.urlsafe_b64encode(body + checksum).decode().rstrip("=")


def address_of(name: str) -> Address:
    """The checksum keeps a garbled name from leading to some other socket."""
    try:
        body = base64.urlsafe_b64decode(name.removeprefix(_PREFIX) + "==")[:-_CHECKSUM_SIZE]
        address = Address(*msgpack.unpackb(body, unicode_errors="surrogateescape"))
        if name_of(address) == name:
            return address
    except (ValueError, TypeError):
        pass
    # No more of it is shown, since it may hold most of a secret.
    shown = repr(name[: len(_PREFIX)] + "..." if name.startswith(_PREFIX) else name[:40])
    detail = f"{shown} is garbled, or is not a name that Open_port gave"
    raise errors.MPIError(errors.ERR_PORT, detail)
