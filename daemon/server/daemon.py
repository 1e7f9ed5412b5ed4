"""Accepts connections, learns who they are, and leaves when nobody needs it."""

import contextlib
import os
import resource
import signal
import socket
from collections.abc import Callable

from mpiaiod import unix_sockets
from mpiaiod.link import ControlLink
from mpiaiod.places import Place
from mpiaiod.reactor import Reactor, Timer
from mpiaiod.server.launcher_client import LauncherClient
from mpiaiod.server.local_job import LocalRank
from mpiaiod.server.name_files import NameFiles
from mpiaiod.server.names import Names
from mpiaiod.server.rank_client import RankClient
from mpiaiod.server.sigterm_observer import SigtermObserver
from mpiaiod.server.tool_client import ToolClient
from mpiaiod.server.unmanaged_client import UnmanagedClient
from mpiaiod.wire import Message, Refusal

HELLO_SECONDS = 30.0


class Daemon:
    """The state that all connections share."""

    def __init__(
        self,
        place: Place,
        lock: int,
        listener: socket.socket,
        idle_seconds: float | None,
        log: Callable[[str], None],
    ) -> None:
        self.place = place
        self.log = log
        self.reactor = Reactor()
        self.names = Names(self.reactor, NameFiles(place), log)
        self.launchers: set[LauncherClient] = set()
        self.unmanaged: set[UnmanagedClient] = set()
        self.children: dict[int, LocalRank] = {}
        self.sigterm_observer = SigtermObserver(self.reactor)
        self._lock = lock
        self._listener = listener
        self._idle_seconds = idle_seconds
        self._idle: Timer | None = None
        # Each open link, with what to do when it closes.
        self._links: dict[ControlLink, Callable[[], object]] = {}

    def belong_to(self, owner: socket.socket, remote: bool) -> None:
        """Serve the launcher at the other end of this socket, and stop when it closes."""
        link = ControlLink(self.reactor, owner.detach())
        self._admit_launcher(link, remote)

        def closed(reason: str) -> None:
            self._links.pop(link)()
            self.reactor.stop()

        link.on_close = closed

    def run(self) -> None:
        """Serve until idle or told to stop. All jobs end with it."""
        os.chdir("/")
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.reactor.on_signal(signal.SIGCHLD, self._reap)
        self.reactor.on_signal(signal.SIGTERM, self._terminate)
        for number in (signal.SIGINT, signal.SIGHUP):
            self.reactor.on_signal(number, self.reactor.stop)
        self._listener.setblocking(False)
        self._listener.listen(unix_sockets.BACKLOG)  # clients now see us, not our starter, as peer
        self._listen()
        self._note_idleness()
        self.log(f"process {os.getpid()} is listening at {self.place.socket}")
        try:
            self.sweep_others()
            self.reactor.run()
        finally:
            self._listener.close()
            for link in list(self._links):
                link.close("the daemon is stopping")
            self.sigterm_observer.close()
            self.place.vacate(self._lock)
            self.log("stopped")

    def _terminate(self) -> None:
        """Ranks need their daemon while they write a checkpoint, so their launcher decides."""
        for launcher in self.launchers:
            launcher.report_sigterm()
        if not self.launchers and not self.unmanaged:
            self.reactor.stop()

    def sweep_others(self) -> None:
        """Remove dead daemons' files. A launch that a scheduler killed could not remove its own."""
        with contextlib.suppress(OSError):
            for place in Place.all_in(os.path.dirname(self.place.directory)):
                place.sweep()

    def _listen(self) -> None:
        self.reactor.on_readable(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            sock, _ = self._listener.accept()
        except BlockingIOError:
            return
        except OSError as error:  # out of descriptors: the client waits in the queue
            self.log(f"cannot accept a connection: {error.strerror}")
            self.reactor.on_readable(self._listener.fileno(), None)
            self.reactor.call_later(0.2, self._listen)
            return
        if (uid := unix_sockets.peer_uid(sock)) != os.geteuid():
            self.log(f"refused a connection from user {uid}")
            sock.close()
            return
        pid = unix_sockets.peer_pid(sock)
        link = ControlLink(self.reactor, sock.detach())
        timer = self.reactor.call_later(HELLO_SECONDS, lambda: link.close("it said nothing"))

        def hello(request: Message) -> None:
            self._admit(link, int(request.get("pid", 0)) if pid is None else pid, request)
            timer.cancel()

        def closed(reason: str) -> None:
            timer.cancel()
            if reason != "the connection closed":
                self.log(f"dropped process {pid}: {reason}")
            self._links.pop(link)()
            self._note_idleness()

        link.handlers = {"hello": hello}
        link.on_close = closed
        self._links[link] = lambda: None
        self._note_idleness()

    def _note_idleness(self) -> None:
        if self._idle:
            self._idle.cancel()
        if self._idle_seconds is not None and not self._links:
            self._idle = self.reactor.call_later(self._idle_seconds, self.reactor.stop)

    def _admit(self, link: ControlLink, pid: int, hello: Message) -> None:
        role = hello["role"]
        if role == "rank":
            self._admit_rank(link, pid, hello)
        elif role == "unmanaged":
            self._admit_unmanaged(link, pid, hello)
        elif role == "singleton_launcher":
            self._admit_singleton_launcher(link, pid, hello)
        elif role == "tool":
            ToolClient(self, link)
            link.reply(hello, pid=os.getpid())
        else:
            raise Refusal("the role is not known")

    def _admit_singleton_launcher(self, link: ControlLink, pid: int, hello: Message) -> None:
        """An unmanaged process connects for the launcher that it starts, so `pid` is its own."""
        link.reply(hello)
        launcher = self._admit_launcher(link, remote=False)
        for client in self.unmanaged:
            if client.pid == pid:
                client.launcher = launcher

    def _admit_launcher(self, link: ControlLink, remote: bool) -> LauncherClient:
        launcher = LauncherClient(self, link, remote)
        self.launchers.add(launcher)

        def closed() -> None:
            self.launchers.remove(launcher)
            launcher.closed()

        self._links[link] = closed
        return launcher

    def _admit_unmanaged(self, link: ControlLink, pid: int, hello: Message) -> None:
        client = UnmanagedClient(self, link, pid, hello)
        self.unmanaged.add(client)
        self.log(f"process {pid} joined as rank {client.owner[1]} of job {client.owner[0]}")

        def closed() -> None:
            self.unmanaged.remove(client)
            client.closed()

        self._links[link] = closed
        link.reply(hello, prefix=client.prefix)

    def _admit_rank(self, link: ControlLink, pid: int, hello: Message) -> None:
        job, rank = hello["job"], hello["rank"]
        local_jobs = (
            launcher.local_jobs[job] for launcher in self.launchers if job in launcher.local_jobs
        )
        local_rank = next(
            (local_job.ranks[rank] for local_job in local_jobs if rank in local_job.ranks), None
        )
        if local_rank is None:
            raise Refusal(f"job {job} has ended")
        if local_rank.client and local_rank.client.link.closed:
            raise Refusal(
                f"an earlier program has run as rank {rank} of job {job}: launch each on its own"
            )
        if local_rank.client:
            link.reply(hello, taken=True)
            return
        local_rank.client = RankClient(
            self, link, pid, (job, rank), local_rank.prefix, local_rank.local_job.launcher
        )
        self._links[link] = local_rank.client_left
        link.reply(
            hello, **local_rank.local_job.facts, appnum=local_rank.appnum, prefix=local_rank.prefix
        )

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = ended[0], os.waitstatus_to_exitcode(ended[1])
                if local_rank := self.children.pop(pid, None):
                    local_rank.exited(code)
                elif pid == self.sigterm_observer.pid:
                    self.sigterm_observer.exited(code)
