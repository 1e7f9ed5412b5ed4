"""The environment variables that tune a rank."""

import os

from mpiaio import errors

DEFAULT_POLL_MICROSECONDS = 250


def _invalid(name: str, expected: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_ARG, f"{name} is {os.environ[name]!r}; it must be {expected}")


def poll_seconds() -> float:
    """How long a waiter polls before it sleeps."""
    text = os.environ.get("MPIAIO_POLL_US") or str(DEFAULT_POLL_MICROSECONDS)
    if not text.isdecimal() or int(text) > 10**9:
        raise _invalid("MPIAIO_POLL_US", "a whole number of microseconds, up to 10^9")
    return int(text) / 1e6


def transport() -> str:
    name = os.environ.get("MPIAIO_TRANSPORT") or "auto"
    if name not in ("auto", "tcp", "ofi"):
        raise _invalid("MPIAIO_TRANSPORT", "auto, tcp or ofi")
    return name


def tcp_forced() -> bool:
    """Whether ranks on one node dial over TCP, as between nodes, instead of sharing memory."""
    return transport() != "auto"


def libfabric() -> str:
    """That library's name or path."""
    return os.environ.get("MPIAIO_LIBFABRIC") or "libfabric.so.1"


def encryption() -> bool | None:
    """Whether to encrypt TCP, if the user has said."""
    if (text := os.environ.get("MPIAIO_ENCRYPT") or None) not in (None, "0", "1"):
        raise _invalid("MPIAIO_ENCRYPT", "0 or 1")
    return None if text is None else text == "1"


def interface() -> str | None:
    """The network interface, or its address, on which other nodes reach this one."""
    return os.environ.get("MPIAIO_INTERFACE") or None
