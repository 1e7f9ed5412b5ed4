"""How much memory can be reserved. Asking the kernel for more would wake its OOM killer."""

import contextlib
import os
from collections.abc import Iterator

from mpiaiod import control_groups

MACHINE = "the machine"
# For each version of control groups: the names of the limit, the use and the file cache.
_NAMES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_{}_file"),
    2: ("memory.max", "memory.current", "{}_file"),
}


def _read(*path: str) -> str:
    with open(os.path.join(*path)) as file:
        return file.read()


def _figures(*path: str) -> dict[str, int]:
    rows = (line.split() for line in _read(*path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _control_groups(root: str) -> Iterator[tuple[str, int]]:
    for name, folder, version in control_groups.enclosing("memory", root):
        limit, used, cache = _NAMES[version]
        # A group may lack the controller, or have the limit "max".
        with contextlib.suppress(OSError, ValueError):
            room = int(_read(folder, limit)) - int(_read(folder, used))
            figures = _figures(folder, "memory.stat")
            room += sum(figures.get(cache.format(age), 0) for age in ("active", "inactive"))
            yield f"the control group {name}", max(room, 0)


def available(root: str = "/") -> dict[str, int]:
    """The bytes that are left in each pool of memory that this process draws on, by its name."""
    memory = _figures(root, "proc/meminfo")
    pools = {MACHINE: (memory["MemAvailable"] + memory["SwapFree"]) * 1024}
    return pools | dict(_control_groups(root))
