"""Finding the control groups that limit this process, in either version of them."""

import os
from collections.abc import Iterator
from typing import NamedTuple


class ControlGroup(NamedTuple):
    name: str
    folder: str  # it may lack the controller's files
    version: int


def enclosing(controller: str, root: str = "/") -> Iterator[ControlGroup]:
    """This process's groups for a controller, and all those above them that it can see."""
    try:
        with open(os.path.join(root, "proc/self/cgroup"), "rb") as file:
            lines = os.fsdecode(file.read()).splitlines()
    except FileNotFoundError:  # a kernel without control groups
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = os.path.join(root, "sys/fs/cgroup", controller if controllers else "")
        names = [name for name in group.split("/") if name]
        # A container may have its own group mounted at the top, and still be told the full name.
        hidden = 0
        while hidden < len(names) and not os.path.isdir(os.path.join(mount, names[hidden])):
            hidden += 1
        for depth in range(hidden, len(names) + 1):
            folder = os.path.join(mount, *names[hidden:depth])
            yield ControlGroup("/" + "/".join(names[:depth]), folder, 1 if controllers else 2)
