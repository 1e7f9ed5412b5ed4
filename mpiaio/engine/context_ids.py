"""Context ids, which every member of a group works out alone."""

from _blake2 import blake2b  # importing hashlib would load OpenSSL


def derive_id(parent: int, *parts: int | str | bytes) -> int:
    """A non-zero 64-bit multiple of 16 that depends on nothing but the arguments."""
    digest = blake2b(repr((parent, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) & ~15 or 16
