"""Which processors this process may use, and how many it can keep busy."""

import contextlib
import os

from mpiaiod import control_groups

# For each version of control groups, the files that hold a quota and its period, in microseconds.
_QUOTA_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


def _read(folder: str, name: str) -> bytes:
    with open(os.path.join(folder, name), "rb", buffering=0) as file:
        return file.read()


def quotas(root: str = "/") -> list[int]:
    """The CPU quotas of the groups that enclose this process, rounded up to whole processors."""
    found = []
    for group in control_groups.enclosing("cpu", root):
        # A group may lack the controller. If it has no quota, that reads "max" or -1.
        with contextlib.suppress(OSError, ValueError):
            text = b" ".join(_read(group.folder, name) for name in _QUOTA_FILES[group.version])
            quota, period = map(int, text.split())
            if quota > 0 and period > 0:
                found.append(-(-quota // period))
    return found


def count(whole_node: bool = False) -> int:
    """The processors that this process may run on, or all the node's, but no more than a quota."""
    present = (os.cpu_count() or 1) if whole_node else len(os.sched_getaffinity(0))
    return min([present, *quotas()])


def cores() -> list[list[int]]:
    """The processors that this process may use, with the threads of each core together."""
    groups: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        try:
            with open(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") as file:
                siblings = file.read()
        except OSError:  # a container without /sys
            siblings = str(cpu)
        groups.setdefault(siblings, []).append(cpu)
    return list(groups.values())
