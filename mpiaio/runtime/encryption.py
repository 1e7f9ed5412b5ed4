"""Which streams are encrypted, and finding the OpenSSL that does it."""

import contextlib
import functools
import os
import socket

from mpiaio._binding import Tls, load_openssl
from mpiaio.runtime import descriptors, interfaces, settings

SYSTEM_LIBRARIES = ["libssl.so.4", "libssl.so.3", "libssl.so.1.1"]


def is_wanted(sock: socket.socket, within_node: bool) -> bool:
    """This end's wish. A stream stays in the clear only if neither end wants more.

    A loopback address alone proves nothing, since it may be a tunnel to another node.
    """
    if sock.family == socket.AF_UNIX:
        return False
    if (stated := settings.encryption()) is not None:
        return stated
    return not (within_node and sock.getpeername()[0] == interfaces.LOOPBACK)


@functools.cache
def _load() -> None:
    from importlib.util import find_spec  # a job on one node does without

    # Python's own OpenSSL, where that is a shared library. Some builds link it in, and hide it.
    own = find_spec("_ssl")
    libraries = [own.origin] if own and own.origin and own.has_location else []
    failures = []
    for library in libraries + SYSTEM_LIBRARIES:
        if (failure := load_openssl(os.fsencode(library))) is None:
            return
        failures.append(failure)
    raise OSError(
        f"{socket.gethostname()} cannot load OpenSSL 1.1.1 or later, which encrypts TCP between"
        f" nodes ({'; '.join(failures)}). With MPIAIO_ENCRYPT=0 on all nodes, TCP is in the clear"
    )


def keep_openssl_through_the_exit() -> None:
    """Before its first use, which registers its cleanup. A C program's exit handler may need it."""
    with descriptors.fork_lock, contextlib.suppress(OSError):  # who needs TLS will hear of that
        _load()


def prepare_listener(bound: str) -> None:
    """Under the fork lock: if clients will need OpenSSL, raise now where it is missing."""
    stated = settings.encryption()
    if bound != interfaces.LOOPBACK if stated is None else stated:
        _load()


def new_end(is_server: bool, key: bytes) -> Tls:
    with descriptors.fork_lock:  # one thread loads, and no child inherits half of that
        _load()
        return Tls(is_server, key)
