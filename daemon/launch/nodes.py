"""All the nodes of one launch, which are reached when they are first needed."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from mpiaiod.launch import node as nodes
from mpiaiod.launch.node import HomeNode, Node, RemoteNode
from mpiaiod.launch.reports import Reports
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.launch.launcher import Launcher


class Nodes:
    """Finds a host's node by its name."""

    def __init__(self, launcher: Launcher, home: HomeNode) -> None:
        self.home = home
        self._launcher = launcher
        self._remote: dict[str, RemoteNode] = {}
        own = os.uname().nodename
        self._own_names = {"localhost", "127.0.0.1", "::1", home.name, own, own.partition(".")[0]}
        self._attach(home)

    def all(self) -> list[Node]:
        return [self.home, *self._remote.values()]

    def reach(self, name: str) -> Node:
        """Return a host's node, and start its daemon if need be. It may not be ready yet."""
        settings, reactor = self._launcher.settings, self._launcher.reactor
        # Ranks of an allocation belong in a step, which has its resources, even on this node.
        in_step = name in settings.allocation and not settings.rsh
        if name in self._own_names and not in_step:
            return self.home
        if name not in self._remote:
            if in_step:
                node = nodes.through_srun(reactor, name)
            else:
                node = nodes.through_shell(reactor, name, settings.rsh)
            self._remote[name] = node
            self._attach(node)
            node.link.handlers = {"welcome": lambda message: self._welcome(node, message)}
        return self._remote[name]

    def close(self) -> None:
        for node in self.all():
            node.hang_up()
        for remote in self._remote.values():
            remote.wait_closed()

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
