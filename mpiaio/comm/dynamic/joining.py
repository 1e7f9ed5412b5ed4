"""Join: two processes introduce themselves over a socket that the program has connected."""

import operator
import os
import socket

from mpiaio import errors
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.contexts import introduced_context
from mpiaio.engine.context_ids import derive_id
from mpiaio.runtime import descriptors, handshake, peers, process
from mpiaio.runtime.handshake import HELLO_SIZE, Key
from mpiaio.runtime.streams import Stream
from mpiaiod import unix_sockets

_GREETING = b"mpiaio1:join"


def stream_on(fd: int) -> Stream:
    """A stream on a copy of the descriptor. The socket's mode stays as it is."""
    fd, copy = operator.index(fd), None
    try:
        copy = descriptors.within_hard_limit(lambda: os.dup(fd))
        # With a descriptor, this flag only keeps Python from applying its default timeout.
        sock = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=copy)
    except OSError as error:
        if copy is not None:
            os.close(copy)
        error_class = errors.ERR_OTHER if descriptors.is_shortage(error) else errors.ERR_ARG
        detail = f"descriptor {fd}: {descriptors.describe(error)}"
        raise errors.MPIError(error_class, detail) from None
    try:
        sock.getpeername()
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE) != socket.SOCK_STREAM:
            raise OSError("not a stream socket")
        if sock.family == socket.AF_UNIX and unix_sockets.peer_uid(sock) != os.geteuid():
            raise OSError("another user is at its other end")
    except OSError as error:
        sock.close()
        detail = f"descriptor {fd}: {error.strerror or error}"
        raise errors.MPIError(errors.ERR_ARG, detail) from None
    return Stream(sock)


async def join(stream: Stream) -> CollectiveContext:
    with stream:
        try:
            return await _exchange(stream)
        except OSError as error:
            detail = f"the other end of the socket did not join: {descriptors.describe(error)}"
            raise errors.MPIError(errors.ERR_PROC_FAILED, detail) from None


def _no_join() -> errors.MPIError:
    return errors.MPIError(errors.ERR_OTHER, "the other end of the socket is not in a call of Join")


async def _exchange(stream: Stream) -> CollectiveContext:
    own, hello = process.own_peer(), handshake.new_hello(stream, within_node=False)
    await stream.write(_GREETING + hello)
    for expected in _GREETING:  # one by one: what another protocol sends may be shorter
        if (await stream.read(1))[0] != expected:
            raise _no_join()
    first, second = sorted((hello, await stream.read(HELLO_SIZE)))
    if first == second:  # the other end is an echo
        raise _no_join()
    # The two share no secret, so TLS's key exchange is all that hides their jobs' secrets from
    # those who listen. Who is at the other end is for the program to know.
    await handshake.encrypt_if_wanted(stream, hello == first, Key(b"", _GREETING), first + second)
    await stream.send(own.node)
    await stream.send([peers.export_self(on_tcp=await stream.receive() != own.node)])
    exported = await stream.receive()
    if not peers.are_exported(exported):
        raise _no_join()
    other = peers.import_peers(exported)
    if own in other:
        raise errors.MPIError(errors.ERR_ARG, "this process is at both ends of the socket")
    return introduced_context(derive_id(0, first, second), [own], other)
