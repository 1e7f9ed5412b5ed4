"""The calls by which a group starts another job, or connects with one."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from mpiaio._binding import Operation, Request, block, request_of
from mpiaio.comm.constructors import start_comm
from mpiaio.comm.state import CommBase
from mpiaio.objects.info import INFO_NULL, Info

if TYPE_CHECKING:
    from mpiaio.comm.comm import Intercomm

Command = PathLike[str] | PathLike[bytes] | str | bytes


class DynamicProcessCalls(CommBase):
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
        return start_comm(
            self._class_for(True), state, spawning.spawn, int(root), arguments, report
        )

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
        info: Info = INFO_NULL,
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
                `mpiaio-launch --hosts`. "timeout" is how many seconds they have to start MPI: 60.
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
        info: Info = INFO_NULL,
        root: int = 0,
        errcodes: list[int] | None = None,
    ) -> "Request[Intercomm]":
        """The nonblocking `Spawn`."""
        return request_of(self._spawn((command, args, maxprocs, info), root, errcodes))

    def Spawn_multiple(
        self,
        command: Sequence[Command],
        args: Sequence[Sequence[str]] | None = None,
        maxprocs: Sequence[int] | None = None,
        info: Sequence[Info] | Info = INFO_NULL,
        root: int = 0,
        errcodes: list[list[int]] | None = None,
    ) -> "Intercomm":
        """Like `Spawn`, for several programs that share one world. `APPNUM` tells them apart.

        Each argument but `root` has an item for each program, and so will `errcodes`. A single
        `Info` holds for all of them, and so does the longest "timeout".
        """
        return block(self._spawn_job((command, args, maxprocs, info), root, errcodes, list))

    def Ispawn_multiple(
        self,
        command: Sequence[Command],
        args: Sequence[Sequence[str]] | None = None,
        maxprocs: Sequence[int] | None = None,
        info: Sequence[Info] | Info = INFO_NULL,
        root: int = 0,
        errcodes: list[list[int]] | None = None,
    ) -> "Request[Intercomm]":
        """The nonblocking `Spawn_multiple`."""
        return request_of(self._spawn_job((command, args, maxprocs, info), root, errcodes, list))

    def _accept(self, port_name: str, info: Info, root: int) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import connecting

        return connecting.call(connecting.accept, self, port_name, info, root)

    def Accept(self, port_name: str, info: Info = INFO_NULL, root: int = 0) -> "Intercomm":
        """Return a communicator with the next client of a port. Every rank must call it.

        Clients wait in line, and one that fails is passed over. A cancelled call has taken none.

        Args:
            port_name: A port that the root has opened.
            info: Its "timeout" is how many seconds to wait. By default there is no limit.
            root: The rank whose arguments count.

        Raises:
            Exception: `ERR_PORT` if the port is closed or is not the root's, or the time is up.
        """
        return block(self._accept(port_name, info, root))

    def Iaccept(
        self, port_name: str, info: Info = INFO_NULL, root: int = 0
    ) -> "Request[Intercomm]":
        """The nonblocking `Accept`."""
        return request_of(self._accept(port_name, info, root))

    def _connect(self, port_name: str, info: Info, root: int) -> "Operation[Intercomm]":
        from mpiaio.comm.dynamic import connecting

        return connecting.call(connecting.connect, self, port_name, info, root)

    def Connect(self, port_name: str, info: Info = INFO_NULL, root: int = 0) -> "Intercomm":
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
        self, port_name: str, info: Info = INFO_NULL, root: int = 0
    ) -> "Request[Intercomm]":
        """The nonblocking `Connect`."""
        return request_of(self._connect(port_name, info, root))
