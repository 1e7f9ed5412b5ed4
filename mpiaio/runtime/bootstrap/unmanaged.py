"""Unmanaged jobs, which no daemon started. They start one only to spawn, listen or use names."""

import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from mpiaio.runtime.bootstrap import exits
from mpiaio.runtime.bootstrap.daemon_link import DaemonLink
from mpiaio.runtime.bootstrap.job import Job
from mpiaiod import dial, places, processors
from mpiaiod.places import Place


class UnmanagedJob(Job):
    """Its ranks on one node share a daemon, which is started on demand, and again if it is lost."""

    children_outlive_it = True  # else whatever started this process kills them when it ends

    def __init__(self) -> None:
        self.appnum = 0
        self.universe_size = processors.count()
        self.parent_data = None
        self.launcher_route = None
        self._dialing = threading.RLock()
        self._link: DaemonLink | None = None
        self._link_with_launcher: DaemonLink | None = None
        self._status_socket: socket.socket | None = None  # to the singleton launcher
        self._path: str | None = None

    def daemon(self) -> DaemonLink:
        with self._dialing:
            if self._link is None or self._link.lost:
                self._place = Place.of_job(self.id)
                sock, welcome = dial.dial(
                    self._place,
                    "unmanaged",
                    job=self.id,
                    rank=self.rank,
                    size=self.size,
                    command=sys.orig_argv,
                )
                self._link = DaemonLink(sock, welcome["prefix"], on_loss=lambda: None)
                self._link.listen()
            return self._link

    def launcher(self) -> DaemonLink:
        with self._dialing:
            link = self.daemon()
            if link is not self._link_with_launcher:
                self._start_launcher()
                self._link_with_launcher = link
            return link

    def _start_launcher(self) -> None:
        # This process makes the launcher's connection for it. So the daemon knows the launcher
        # before it has started, and a spawn request can follow at once.
        sock, _ = dial.dial(self._place, "singleton_launcher")
        self._close_status_socket()
        self._status_socket, theirs = socket.socketpair()
        with sock, theirs:
            command = [*dial.python_running("mpiaiod.launch.singleton"), self._place.directory]
            command += [] if self.children_outlive_it else ["--wait-for-all"]
            dial.detach(command, [sock.fileno(), theirs.fileno()], keep_output=True)

    def _close_status_socket(self) -> None:
        if self._status_socket:
            self._status_socket.close()
            self._status_socket = None

    def slots(self) -> dict[str, int]:
        from mpiaiod.launch import batch_systems

        allocation = batch_systems.find_allocation()
        return allocation.slots() if allocation else {}

    def socket_path(self) -> str:
        with self._dialing:
            self._path = self._path or self.daemon().new_socket_path()
            return self._path

    def report_failure(self) -> None:
        exits.flush_output()
        if self._link:
            self._link.send("failed")

    def acknowledge_failure(self, job: str, rank: int | None = None) -> None:
        if self._link and self._link is self._link_with_launcher:
            self._link.send("acknowledged", child=job, peer=rank)

    def finalize(self, at_exit: bool) -> None:
        if self._status_socket:
            from mpiaio._binding import take_status_from

            take_status_from(self._status_socket.detach())
            self._status_socket = None
        if self._link:
            self._link.send("goodbye")
            places.remove_starting_with(self._link.prefix)
            if self._link.lost:
                self._place.sweep()

    def disown(self) -> None:
        self._close_status_socket()
        if self._link:
            self._link.disown()


class SingletonJob(UnmanagedJob):
    """A process that no launcher started: a world of one."""

    supervised = True

    def __init__(self) -> None:
        super().__init__()
        self.id = os.urandom(6).hex()
        self.secret = os.urandom(32)
        self.rank = 0
        self.size = self.local_size = 1
        self._card: bytes | None = None

    def exchange(self, card: bytes) -> None:
        self._card = card

    def card_of(self, rank: int) -> bytes | None:
        return self._card

    def node_of(self, rank: int) -> str:
        return places.node_identity()

    def confirm_end(
        self, rank: int, said_goodbye: bool | None, confirmed: Callable[[], object]
    ) -> None:
        confirmed()

    def abort(self, code: int) -> NoReturn:
        exits.exit_now(code)
