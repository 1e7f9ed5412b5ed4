"""The methods of `Comm` and `Intracomm` that start, connect with and leave other jobs."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from mpiaio import errors
from mpiaio._binding import Operation, Request, block, request_of, start
from mpiaio.collectives.agreement import is_known_broken
from mpiaio.comm.constructors import connected_comm
from mpiaio.comm.contexts import introduced_context
from mpiaio.comm.dynamic import disconnecting
from mpiaio.comm.dynamic.arguments import running_job
from mpiaio.comm.state import NULL_COLL, CommBase
from mpiaio.objects.info import INFO_NULL, InfoLike
from mpiaio.requests.handle_request import HandleRequest
from mpiaio.runtime import peers, process

if TYPE_CHECKING:
    from mpiaio.comm.comm import Intercomm

Command = PathLike[str] | PathLike[bytes] | str | bytes

_parent: "Intercomm"


def make_parent_comm(intercomm: "type[Intercomm]") -> None:
    """Once this process has its world. It waits for nothing: the parents left all that it needs."""
    global _parent
    coll, parents = None, process.connections().address_vector.parents
    if parents is not None:
        remote = peers.import_peers(parents.members)
        coll = introduced_context(parents.context_id, process.world_peers(), remote)
    _parent = connected_comm(intercomm, coll)
    if _parent:
        _parent._state.name = "MPI_COMM_PARENT"


def parent_comm() -> "Intercomm":
    if _parent._state.coll is NULL_COLL:  # another handle has freed it
        _parent._make_null()
    return _parent


def _rooted_request(operation: "Operation[Intercomm]", root: int) -> "HandleRequest[Intercomm]":
    request = HandleRequest._of(operation)
    request._state.arguments = {"root": root}
    return request


def _spawn_request(operation: "Operation[Intercomm]", root: int) -> "HandleRequest[Intercomm]":
    request = _rooted_request(operation, root)
    request._undone_when_dropped = True  # which ends the children, as no `Disconnect` would
    return request


class CommDynamicProcesses(CommBase):
    __slots__ = ()

    def _free(self) -> None:
        if self._freeable().attributes:
            self._delete_attributes()
        self._release().close()

    @classmethod
    def Get_parent(cls) -> "Intercomm":
        """Return the communicator with those who spawned this job.

        It is null if nobody did, and once it has been freed or disconnected.
        """
        running_job()
        return parent_comm()

    def _disconnect(self) -> Operation[None]:
        self._freeable()
        state = self._live()
        try:
            private = state.coll.fork()
        except errors.Revoked:
            private = None
        parts = private, state.context, state.job_reference
        self._free()
        return start(disconnecting.disconnect(*parts))

    def Disconnect(self) -> None:
        """Free the communicator, and wait until the other side has, and their messages are through.

        Every rank must call it; one that has finished counts as having done so. Messages that
        nobody has asked for are dropped. Once a spawned job shares no communicator with its parent,
        it outlives that parent's failure.

        Raises:
            Exception: `ERR_PROC_FAILED` if a process of the other job has died, and
                `ERR_REVOKED`. The communicator is freed all the same.
        """
        block(self._disconnect())

    def Idisconnect(self) -> Request[None]:
        """The nonblocking `Disconnect`."""
        return request_of(self._disconnect())

    def _start_exit(self, after_exception: bool) -> Request[None] | None:
        state = self._state
        if self._finalized or state.coll is NULL_COLL or not state.is_connection:
            self.free()
        elif after_exception or is_known_broken(state.coll):
            self._disconnect()  # which runs on, until the other side has disconnected or ended
        else:
            return self.Idisconnect()
        return None

    @classmethod
    def _join(cls, fd: int) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import joining

        running_job()
        intercomm: type[Intercomm] = cls._class_for(True)
        stream = joining.stream_on(fd)

        async def steps() -> "Intercomm":
            return connected_comm(intercomm, await joining.join(stream))

        return start(steps())

    @classmethod
    def Join(cls, fd: int) -> "Intercomm":
        """Return a communicator with the process at the other end of a socket, which calls it too.

        Args:
            fd: A connected stream socket with nothing in transit, and it is left so. The other
                end is told how to get into this job, so it must be one that you trust.

        Raises:
            Exception: `ERR_ARG` for any other descriptor; `ERR_PROC_FAILED` if the other end
                closes.
        """
        return block(cls._join(fd))

    @classmethod
    def Ijoin(cls, fd: int) -> "HandleRequest[Intercomm]":
        """The nonblocking `Join`."""
        return HandleRequest._of(cls._join(fd))


class IntracommDynamicProcesses(CommBase):
    __slots__ = ()

    def _spawn_job(
        self,
        arguments: tuple[Any, Any, Any, Any],
        root: int,
        errcodes: list[Any] | None,
        arrange: Callable[[list[list[int]]], list[Any]],
    ) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import spawning

        def report(codes: list[list[int]]) -> None:
            if errcodes is not None:
                errcodes[:] = arrange(codes)

        state = self._live()
        state.coll.role(root)
        return spawning.start_spawn(self._class_for(True), state, int(root), arguments, report)

    def _spawn(
        self, arguments: tuple[Any, ...], root: int, errcodes: list[int] | None
    ) -> "Operation[Intercomm]":
        command, args, maxprocs, info = ([argument] for argument in arguments)
        return self._spawn_job((command, args, maxprocs, info), root, errcodes, lambda c: c[0])

    def Spawn(
        self,
        command: Command,
        args: Sequence[str] | None = None,
        maxprocs: int = 1,
        info: InfoLike = INFO_NULL,
        root: int = 0,
        errcodes: list[int] | None = None,
    ) -> "Intercomm":
        """Start a job, and return a communicator with it. Its ranks have that from `Get_parent`.

        Every rank must call it. It returns once all the children have started MPI.

        Args:
            command: The program. This interpreter runs one that ends in ".py".
            args: Its arguments.
            maxprocs: The number of its ranks.
            info: "wdir" is their directory. "path" lists directories to look for the program in.
                "env" has lines NAME=VALUE to add to the root's environment. "host" is as for
                `mpiaio-launch --hosts`, and so are "hostfile", "npernode", "map_by" and "bind_to"
                for their options. "timeout" is how many seconds they have to start MPI: 60.
                With "on_failure" set to "continue", the job outlives the death of a rank. "grace"
                is how many seconds it may stay connected once its parent is gone. With
                "forward_signals" set to "false", the launcher's SIGTERM and Ctrl-C pass it by.
                "soft" lists the numbers of ranks that will do, as in "1:8" or "2:10:2,7".
                A key that mpiaio lacks draws a RuntimeWarning.
            root: The rank whose arguments count.
            errcodes: A list that is filled with an error code for each child.

        Raises:
            Exception: `ERR_SPAWN` if a child cannot be run, ends before it starts MPI, or is late.
                No child is then left.
        """
        return block(self._spawn((command, args, maxprocs, info), root, errcodes))

    def Ispawn(
        self,
        command: Command,
        args: Sequence[str] | None = None,
        maxprocs: int = 1,
        info: InfoLike = INFO_NULL,
        root: int = 0,
        errcodes: list[int] | None = None,
    ) -> "HandleRequest[Intercomm]":
        """The nonblocking `Spawn`."""
        return _spawn_request(self._spawn((command, args, maxprocs, info), root, errcodes), root)

    def Spawn_multiple(
        self,
        command: Sequence[Command],
        args: Sequence[Sequence[str]] | None = None,
        maxprocs: Sequence[int] | None = None,
        info: Sequence[InfoLike] | InfoLike = INFO_NULL,
        root: int = 0,
        errcodes: list[list[int]] | None = None,
    ) -> "Intercomm":
        """Like `Spawn`, for several programs that share one world. `APPNUM` tells them apart.

        Each argument but `root` has an item for each program, and so will `errcodes`. A single
        `Info` or dict holds for all of them, and so do the longest "timeout" and "grace", and any
        "on_failure" of "continue".
        """
        return block(self._spawn_job((command, args, maxprocs, info), root, errcodes, list))

    def Ispawn_multiple(
        self,
        command: Sequence[Command],
        args: Sequence[Sequence[str]] | None = None,
        maxprocs: Sequence[int] | None = None,
        info: Sequence[InfoLike] | InfoLike = INFO_NULL,
        root: int = 0,
        errcodes: list[list[int]] | None = None,
    ) -> "HandleRequest[Intercomm]":
        """The nonblocking `Spawn_multiple`."""
        arguments = command, args, maxprocs, info
        return _spawn_request(self._spawn_job(arguments, root, errcodes, list), root)

    def _accept(self, port_name: str, info: InfoLike, root: int) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import connecting

        return connecting.call(connecting.accept, self, port_name, info, root)

    def Accept(self, port_name: str, info: InfoLike = INFO_NULL, root: int = 0) -> "Intercomm":
        """Return a communicator with the next client of a port. Every rank must call it.

        Clients wait in a queue, and one that fails is passed over. A cancelled call has taken none.

        Args:
            port_name: A port that the root has opened.
            info: Its "timeout" is how many seconds to wait. By default there is no limit.
            root: The rank whose arguments count.

        Raises:
            Exception: `ERR_PORT` if the port is closed or is not the root's, or the time is up.
        """
        return block(self._accept(port_name, info, root))

    def Iaccept(
        self, port_name: str, info: InfoLike = INFO_NULL, root: int = 0
    ) -> "HandleRequest[Intercomm]":
        """The nonblocking `Accept`."""
        return _rooted_request(self._accept(port_name, info, root), root)

    def _connect(self, port_name: str, info: InfoLike, root: int) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import connecting

        return connecting.call(connecting.connect, self, port_name, info, root)

    def Connect(self, port_name: str, info: InfoLike = INFO_NULL, root: int = 0) -> "Intercomm":
        """Return a communicator with those who `Accept` at a port. Every rank must call it.

        Args:
            port_name: What `Open_port` gave the server.
            info: Its "timeout" is how many seconds to wait; by default there is no limit. Its
                "interface" is where a server on another node reaches this one.
            root: The rank whose arguments count.

        Raises:
            Exception: `ERR_PORT` if the port is closed or garbled, or the time is up.
        """
        return block(self._connect(port_name, info, root))

    def Iconnect(
        self, port_name: str, info: InfoLike = INFO_NULL, root: int = 0
    ) -> "HandleRequest[Intercomm]":
        """The nonblocking `Connect`."""
        return _rooted_request(self._connect(port_name, info, root), root)
