"""Join: two processes introduce themselves over a socket that the program has connected."""

import operator
import os
import socket

from mpiaio import errors
from mpiaio.collectives.team import Team
from mpiaio.comm.dynamic import rooted
from mpiaio.comm.dynamic.lines import NONCE_SIZE, Limit, Line
from mpiaio.engine.context_ids import derive_id
from mpiaio.runtime import peers, process
from mpiaiod import unix_sockets

_GREETING = b"mpiaio1:join"


def line_on(fd: int) -> Line:
    """A line on a copy of the descriptor. The socket's mode stays as it is."""
    fd, copy = operator.index(fd), None
    try:
        copy = os.dup(fd)
        # With a descriptor, this flag only keeps Python from applying its default timeout.
        sock = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=copy)
    except OSError as error:
        if copy is not None:
            os.close(copy)
        raise errors.MPIError(errors.ERR_ARG, f"descriptor {fd}: {error.strerror}") from None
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
    return Line(sock, Limit())


async def join(line: Line) -> Team:
    with line:
        try:
            return await _exchange(line)
        except OSError as error:
            detail = f"the other end of the socket did not join: {error.strerror}"
            raise errors.MPIError(errors.ERR_PROC_FAILED, detail) from None


def _no_join() -> errors.MPIError:
    return errors.MPIError(errors.ERR_OTHER, "the other end of the socket is not in a call of Join")


async def _exchange(line: Line) -> Team:
    own, nonce = process.own_endpoint(), os.urandom(NONCE_SIZE)
    await line.write(_GREETING + nonce)
    await line.send(own.node)
    for expected in _GREETING:  # one at a time, since other talk may be shorter
        if (await line.read(1))[0] != expected:
            raise _no_join()
    context = derive_id(0, *sorted((nonce, await line.read(NONCE_SIZE))))
    await line.send([rooted.introduce_self(tcp=await line.receive() != own.node)])
    exported = await line.receive()
    if not peers.are_exported(exported):
        raise _no_join()
    other = peers.import_endpoints(exported)
    if own in other:
        raise errors.MPIError(errors.ERR_ARG, "this process is at both ends of the socket")
    return Team(context, 0, [own], other)
