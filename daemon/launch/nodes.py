"""All the nodes of one launch, which are reached when they are first needed."""

from __future__ import annotations

import contextlib
import os
import pwd
from typing import TYPE_CHECKING

from mpiaiod.launch import routes
from mpiaiod.launch.hosts import LOOPBACK_NAMES
from mpiaiod.launch.node import HomeNode, Node
from mpiaiod.launch.reports import Reports
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher
    from mpiaiod.launch.remote_node import RemoteNode


def _without_own_user(name: str) -> str:
    user, _, host = name.rpartition("@")
    with contextlib.suppress(KeyError):  # the user exists only on that host
        if user and pwd.getpwnam(user).pw_uid == os.geteuid():
            return host
    return name


class Nodes:
    """Finds a host's node by its name."""

    def __init__(self, launcher: Launcher, home: HomeNode) -> None:
        self.home = home
        self._launcher = launcher
        self._remote: dict[str, RemoteNode] = {}
        own = os.uname().nodename
        self._own_names = {name.lower() for name in (home.name, own, own.partition(".")[0])}
        self._attach(home)

    def all(self) -> list[Node]:
        return [self.home, *self._remote.values()]

    def reach(self, name: str, port: int | None) -> Node:
        """Return a host's node, and start its daemon if need be. It may not be ready yet."""
        settings, host = self._launcher.settings, _without_own_user(name)
        allocation = settings.allocation
        if self._is_home(host):
            return self.home
        allocated = allocation.find(host) if allocation else None
        port = port or settings.hosts.get(name, {}).get("port")
        name = allocated or name
        if name not in self._remote:
            from mpiaiod.launch.remote_node import RemoteNode  # a launch on one host does without

            if allocation and allocated and not settings.rsh:
                route = allocation.route(name)
            else:
                route = routes.through_shell(name, port, settings.rsh)
            node = RemoteNode(self._launcher.reactor, name, route)
            node.is_allocated = bool(allocated)
            self._remote[name] = node
            self._attach(node)
            node.link.handlers = {"welcome": lambda message: self._welcome(node, message)}
        return self._remote[name]

    def close(self) -> None:
        for node in self.all():
            node.hang_up()
        for remote in self._remote.values():
            remote.wait_closed()

    def _is_home(self, name: str) -> bool:
        settings, allocation = self._launcher.settings, self._launcher.settings.allocation
        if allocation and allocation.includes_home and allocation.find(name) and not settings.rsh:
            return False
        if name.lower() in LOOPBACK_NAMES or name.lower() in self._own_names:
            return True
        # The batch system may call this node by its name with a domain.
        short = name.partition(".")[0].lower()
        return short in self._own_names and bool(allocation and allocation.find(short) == name)

    def _attach(self, node: Node) -> None:
        def lost(text: str) -> None:
            if self._remote.get(node.name) is node:
                del self._remote[node.name]  # a later Spawn may try again
            self._launcher.node_lost(node, text)

        node.link.handlers = Reports(self._launcher, node).handlers()
        node.link.on_close = lambda reason: node.explain_loss(reason, lost)

    def _welcome(self, node: RemoteNode, message: Message) -> None:
        self._attach(node)
        node.welcome(message)
        self.home.route = self.home.route or message["launcher_address"]
        self._launcher.start_jobs()
