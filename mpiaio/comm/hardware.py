"""The parts of the machine that a process is confined to, and splitting by them."""

import os
from collections.abc import Sequence
from typing import Final

from mpiaio import errors
from mpiaio.constants import (
    COMM_TYPE_HW_GUIDED,
    COMM_TYPE_RESOURCE_GUIDED,
    COMM_TYPE_SHARED,
    UNDEFINED,
)
from mpiaio.objects.info import Info
from mpiaio.runtime import process

RESOURCE_KEY: Final = "mpi_hw_resource_type"

_CPUS = "/sys/devices/system/cpu"
# Resources go by hwloc's names, as in other MPIs.
_SCHEME = "hwloc://"
_CACHES = [f"L{level}Cache" for level in range(5, 0, -1)]
# The largest first.
KINDS: Final = [
    _SCHEME + kind for kind in ("Machine", "Package", "NUMANode", *_CACHES, "Core", "PU")
]


def _read(path: str) -> str:
    with open(path) as file:
        return file.read().strip()


def _parts_of(cpu: int) -> dict[str, str]:
    """For each kind of resource, largest first, a name for the one that holds this CPU."""
    folder = f"{_CPUS}/cpu{cpu}"
    parts = {"Machine": ""}
    try:
        entries = os.listdir(folder)
        parts["Package"] = _read(f"{folder}/topology/core_siblings_list")
        parts["NUMANode"] = "".join(entry for entry in entries if entry.startswith("node"))
        caches = os.listdir(f"{folder}/cache") if "cache" in entries else []
        for cache in sorted((c for c in caches if c.startswith("index")), reverse=True):
            level = _read(f"{folder}/cache/{cache}/level")
            parts[f"L{level}Cache"] = _read(f"{folder}/cache/{cache}/shared_cpu_list")
        parts["Core"] = _read(f"{folder}/topology/thread_siblings_list")
    except FileNotFoundError:
        pass  # some containers and virtual machines show only part of the tree
    return parts | {"PU": str(cpu)}


def resources() -> dict[str, str | None]:
    """For each kind, the one resource that this process can use, or None if there are several."""
    first, *others = map(_parts_of, os.sched_getaffinity(0))
    node = process.own_peer().node
    return {
        _SCHEME + kind: f"{node} {part}" if all(o.get(kind) == part for o in others) else None
        for kind, part in first.items()
    }


def Get_hw_resource_info() -> Info:
    """Return the kinds of hardware that `Comm.Split_type` knows, such as "hwloc://Core".

    A key's value is "true" if this process is confined to one resource of that kind.
    """
    return Info._wrap({kind: "true" if part else "false" for kind, part in resources().items()})


def guided_resource(split_type: int, hints: dict[str, str]) -> str | None:
    """This process's resource, for a split in which the program names its kind."""
    own = process.own_peer()
    if split_type == UNDEFINED:
        return None
    if split_type == COMM_TYPE_SHARED:
        return own.node
    if split_type not in (COMM_TYPE_HW_GUIDED, COMM_TYPE_RESOURCE_GUIDED):
        raise errors.MPIError(errors.ERR_ARG, f"{split_type} is not a split type")
    if split_type == COMM_TYPE_RESOURCE_GUIDED and "mpi_pset_name" in hints:
        psets = {"mpi://WORLD": own.job, "mpi://SELF": f"{own.job}:{own.rank}"}
        return psets.get(hints["mpi_pset_name"])
    wanted = hints.get(RESOURCE_KEY, "").lower().removeprefix(_SCHEME)
    if wanted == "mpi_shared_memory":
        return own.node
    return {kind.lower(): part for kind, part in resources().items()}.get(_SCHEME + wanted)


def largest_divider(colors: Sequence[Sequence[int]]) -> int | None:
    """The index of the first of `KINDS` that divides processes. Each has a color for each kind."""
    kinds = enumerate(zip(*colors, strict=True))
    return next((kind for kind, of_all in kinds if len(set(of_all)) > 1), None)
