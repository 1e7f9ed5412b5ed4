"""How much memory can be reserved. Asking the kernel for more would wake its OOM killer."""

import contextlib
import os
from collections.abc import Iterator

MACHINE = "the machine"
# For each version of control groups: their mount, and the names of the limit, use and file cache.
_VERSION_2 = "/sys/fs/cgroup", "memory.max", "memory.current", "{}_file"
_VERSION_1 = (
    "/sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "total_{}_file",
)


def _read(*path: str) -> str:
    with open(os.path.join(*path)) as file:
        return file.read()


def _figures(*path: str) -> dict[str, int]:
    rows = (line.split() for line in _read(*path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _control_groups(root: str) -> Iterator[tuple[str, int]]:
    for line in _read(root, "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, used, cache = _VERSION_1 if controllers else _VERSION_2
        names = [name for name in group.split("/") if name]
        for depth in range(len(names) + 1):
            folder = os.path.join(root, mount.lstrip("/"), *names[:depth])
            # A level may be hidden by a container, lack the controller, or have the limit "max".
            with contextlib.suppress(OSError, ValueError):
                room = int(_read(folder, limit)) - int(_read(folder, used))
                figures = _figures(folder, "memory.stat")
                room += sum(figures.get(cache.format(age), 0) for age in ("active", "inactive"))
                yield f"the control group /{'/'.join(names[:depth])}", max(room, 0)


def available(root: str = "/") -> dict[str, int]:
    """The bytes that are left in each pool of memory that this process draws on, by its name."""
    memory = _figures(root, "proc/meminfo")
    pools = {MACHINE: (memory["MemAvailable"] + memory["SwapFree"]) * 1024}
    with contextlib.suppress(FileNotFoundError):  # a kernel without control groups
        pools.update(_control_groups(root))
    return pools
