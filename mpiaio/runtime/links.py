"""Opening a link to another process, and accepting one, for each transport.

Either way the opener sends its identity, and gets the answer ["accepted"] or ["refused", cause].

A TCP link is the authenticated stream itself, from the answer on. `fabric_links` may move it to a
fabric before that.

For a shared-memory link, the opener passes the rings and two sockets for wake-ups over the peer's
Unix socket, where the uid is proof enough. It uses the link at once, so that a first message does
not wait for the peer's program to release the GIL, and reads the answer later.
"""

import contextlib
import errno
import os
import socket
import struct
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from mpiaio._binding import Link, SharedMemoryLink, TcpLink, memory_file, memory_size
from mpiaio.runtime import descriptors, liveness, streams
from mpiaio.runtime.address_vector import IDENTITY
from mpiaio.runtime.interfaces import LOOPBACK
from mpiaio.runtime.streams import Address, Deadline, Stream, UnixAddress
from mpiaiod import unix_sockets

if TYPE_CHECKING:
    from mpiaio.runtime.handshake import Key

AnyLink = TypeVar("AnyLink", bound=Link)

RING_BYTES_PER_RANK = 8 << 20
SMALLEST_RING, LARGEST_RING = 64 << 10, 2 << 20
PASSED_DESCRIPTORS = 3  # the memory and the two sockets
DESCRIPTORS_PER_LINK = 2

_REQUEST = struct.Struct(f"<{IDENTITY.size}sI")  # for shared memory: the opener, the rings' size

_links: set[Link] = set()  # all that are open


class Refused(OSError):
    """The peer is alive, but cannot take the link."""


def _recorded(link: AnyLink) -> AnyLink:
    _links.add(link)
    descriptors.expect(len(_links) * DESCRIPTORS_PER_LINK)
    return link


def close(link: Link) -> None:
    link.close()
    _links.discard(link)


def close_all() -> None:
    """Once the engine has stopped, or in a forked child."""
    while _links:
        _links.pop().close()


def identity_in(request: Any) -> Any:
    """An opener that has a fabric sends a list that begins with it. Another sends it alone."""
    return request[0] if isinstance(request, list) and request else request


def check_answer(answer: Any) -> None:
    match answer:
        case ["refused", cause]:
            raise Refused(f"it refused the link: {cause}")


async def answer(stream: Stream, refusal: str | None = None) -> None:
    await stream.send(["accepted"] if refusal is None else ["refused", refusal])


async def open_tcp(addresses: Sequence[Address], key: "Key", identity: bytes) -> Link:
    from mpiaio.runtime import handshake  # a job on one node does without

    stream, reply = await handshake.call(addresses, key, identity, Deadline())
    with stream:
        check_answer(reply)
        return tcp_link_on(stream)


def tcp_link_on(stream: Stream) -> Link:
    sock = stream.socket
    if sock.getsockname()[0] == LOOPBACK:  # which is never congested, so BBR's pacing only delays
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    with descriptors.fork_lock:
        take_over(link := TcpLink(sock.fileno(), stream.tls), sock)
        stream.close()
    return link


def take_over(link: Link, sock: socket.socket) -> None:
    """Under the fork lock: leave a TCP socket's descriptor to the link that was made on it."""
    liveness.watch(sock, partial(setattr, link, "trouble", liveness.CAUSE))
    sock.detach()
    _recorded(link)


def ring_capacity(local_ranks: int) -> int:
    """Smaller rings for more ranks, since each pair may come to have its own.

    A ring that is larger than a core's private cache is faster: by the time that the writer comes
    round to a cache line again, the reader's core has evicted it.
    """
    share = RING_BYTES_PER_RANK >> (local_ranks - 1).bit_length()
    return min(max(share, SMALLEST_RING), LARGEST_RING)


async def open_shared_memory(
    address: UnixAddress, identity: bytes, capacity: int
) -> tuple[Link, Stream]:
    """The link, and the stream to give to `await_answer`."""
    try:
        return await descriptors.acquire(partial(_pass_rings, address, identity, capacity))
    except (FileNotFoundError, ConnectionError) as error:
        raise streams.Unreachable([(address, error)]) from None


def _pass_rings(address: UnixAddress, identity: bytes, capacity: int) -> tuple[Link, Stream]:
    with contextlib.ExitStack() as on_error, contextlib.ExitStack() as passed:
        memory = memory_file(b"mpiaio-link")
        passed.callback(os.close, memory)
        os.ftruncate(memory, memory_size(capacity))
        ours, theirs = [], []
        for _ in range(2):
            near, far = socket.socketpair()
            ours.append(passed.enter_context(near))
            theirs.append(passed.enter_context(far).fileno())
        stream = on_error.enter_context(streams.connect_unix(address))
        pid = unix_sockets.peer_pid(stream.socket) or 0
        link = SharedMemoryLink(memory, capacity, True, ours[0].fileno(), ours[1].fileno(), pid)
        on_error.callback(link.close)
        for sock in ours:
            sock.detach()
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("3i", memory, *theirs)
        stream.socket.sendmsg([_REQUEST.pack(identity, capacity)], [rights], socket.MSG_NOSIGNAL)
        on_error.pop_all()
    return _recorded(link), stream


async def await_answer(stream: Stream) -> None:
    """Raises Refused. If the peer ends without an answer, the link's own end shows that."""
    reply = None
    with stream, contextlib.suppress(OSError):
        reply = await stream.receive()
    check_answer(reply)


async def peek_shared_memory_request(stream: Stream) -> tuple[bytes, int]:
    """The opener's identity and the rings' capacity. Reading them would drop the descriptors."""
    while not stream.is_readable():
        await stream.wait()
    request = stream.socket.recv(_REQUEST.size, socket.MSG_PEEK)
    if len(request) != _REQUEST.size:
        raise OSError(errno.EPROTO, "the request is garbled")
    identity, capacity = _REQUEST.unpack(request)
    if not SMALLEST_RING <= capacity <= LARGEST_RING:
        raise OSError(errno.EPROTO, "the request is garbled")
    return identity, capacity


async def accept_shared_memory(stream: Stream, capacity: int) -> Link:
    return await descriptors.acquire(partial(_map_rings, stream.socket, capacity))


def _map_rings(sock: socket.socket, capacity: int) -> Link:
    # With MSG_PEEK the kernel gives copies of the descriptors and keeps the originals, so this can
    # be tried again if some do not fit under the limit.
    _, ancillary, flags, _ = sock.recvmsg(
        _REQUEST.size,
        socket.CMSG_SPACE(struct.calcsize("i") * PASSED_DESCRIPTORS),
        socket.MSG_PEEK | socket.MSG_CMSG_CLOEXEC,
    )
    fds = memoryview(ancillary[0][2] if ancillary else b"").cast("i").tolist()
    try:
        if flags & socket.MSG_CTRUNC and len(fds) < PASSED_DESCRIPTORS:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        if len(fds) != PASSED_DESCRIPTORS or os.fstat(fds[0]).st_size != memory_size(capacity):
            raise OSError(errno.EPROTO, "the request is garbled")
        link = SharedMemoryLink(
            fds[0], capacity, False, fds[1], fds[2], unix_sockets.peer_pid(sock) or 0
        )
        del fds[1:]
        return _recorded(link)
    finally:
        for fd in fds:
            os.close(fd)
