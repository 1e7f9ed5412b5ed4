"""Accepts connections, learns who they are, and leaves when nobody needs it."""

import contextlib
import os
import resource
import signal
import socket
from collections.abc import Callable

from mpiaiod import unix_sockets
from mpiaiod.link import Link
from mpiaiod.places import Place
from mpiaiod.reactor import Reactor, Timer
from mpiaiod.server.guest import Guest
from mpiaiod.server.launcher import Launcher
from mpiaiod.server.member import Member
from mpiaiod.server.name_files import NameFiles
from mpiaiod.server.names import Names
from mpiaiod.server.part import Slot
from mpiaiod.server.tool import Tool
from mpiaiod.server.witness import Witness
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
        self.launchers: set[Launcher] = set()
        self.guests: set[Guest] = set()
        self.children: dict[int, Slot] = {}
        self.witness = Witness(self.reactor)
        self._lock = lock
        self._listener = listener
        self._idle_seconds = idle_seconds
        self._idle: Timer | None = None
        self._links: dict[Link, Callable[[], object]] = {}  # with what to do when each closes

    def belong_to(self, owner: socket.socket, remote: bool) -> None:
        """Serve the launcher at the other end of this socket, and stop when it closes."""
        link = Link(self.reactor, owner.detach())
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
            self.witness.close()
            self.place.vacate(self._lock)
            self.log("stopped")

    def _terminate(self) -> None:
        """Ranks need their daemon while they write a checkpoint, so their launcher decides."""
        for launcher in self.launchers:
            launcher.report_sigterm()
        if not self.launchers and not self.guests:
            self.reactor.stop()

    def sweep_others(self) -> None:
        """A scheduler kills a launch's daemon along with all who would clean up for it."""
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
        link = Link(self.reactor, sock.detach())
        timer = self.reactor.call_later(HELLO_SECONDS, lambda: link.close("it said nothing"))

        def hello(request: Message) -> None:
            self._admit(link, pid, request)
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

    def _admit(self, link: Link, pid: int, hello: Message) -> None:
        role = hello["role"]
        if role == "rank":
            self._admit_rank(link, pid, hello)
        elif role == "guest":
            self._admit_guest(link, pid, hello)
        elif role == "keeper":
            self._admit_keeper(link, pid, hello)
        elif role == "tool":
            Tool(self, link)
            link.reply(hello, pid=os.getpid())
        else:
            raise Refusal("the role is not known")

    def _admit_keeper(self, link: Link, pid: int, hello: Message) -> None:
        """A guest makes this connection itself, and hands it to the launcher that it starts."""
        link.reply(hello)
        launcher = self._admit_launcher(link, remote=False)
        for guest in self.guests:
            if guest.pid == pid:
                guest.launcher = launcher

    def _admit_launcher(self, link: Link, remote: bool) -> Launcher:
        launcher = Launcher(self, link, remote)
        self.launchers.add(launcher)

        def closed() -> None:
            self.launchers.remove(launcher)
            launcher.closed()

        self._links[link] = closed
        return launcher

    def _admit_guest(self, link: Link, pid: int, hello: Message) -> None:
        guest = Guest(self, link, pid, hello)
        self.guests.add(guest)
        self.log(f"process {pid} joined as rank {guest.owner[1]} of job {guest.owner[0]}")

        def closed() -> None:
            self.guests.remove(guest)
            guest.closed()

        self._links[link] = closed
        link.reply(hello, prefix=guest.prefix)

    def _admit_rank(self, link: Link, pid: int, hello: Message) -> None:
        job, rank = hello["job"], hello["rank"]
        parts = (launcher.parts[job] for launcher in self.launchers if job in launcher.parts)
        slot = next((part.slots[rank] for part in parts if rank in part.slots), None)
        if slot is None:
            raise Refusal(f"job {job} has ended")
        if slot.member and slot.member.link.closed:
            raise Refusal(
                f"an earlier program has run as rank {rank} of job {job}: launch each on its own"
            )
        if slot.member:
            link.reply(hello, taken=True)
            return
        slot.member = Member(self, link, pid, (job, rank), slot.prefix, slot.part.launcher)
        self._links[link] = slot.member_left
        link.reply(hello, **slot.part.facts, appnum=slot.appnum, prefix=slot.prefix)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = ended[0], os.waitstatus_to_exitcode(ended[1])
                if slot := self.children.pop(pid, None):
                    slot.exited(code)
                elif pid == self.witness.pid:
                    self.witness.exited(code)
