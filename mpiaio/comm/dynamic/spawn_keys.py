"""The Info keys of Spawn that say where children run, and how many: the standard's, MPICH's and
Open MPI's.

The standard has a call ignore the keys that it lacks, and portable programs rely on that. So such a
key draws a warning. A value that no MPI would take is an error.
"""

import os
import warnings

from mpiaio import errors
from mpiaiod.launch import hosts
from mpiaiod.launch.binding import check_binding
from mpiaiod.launch.placement import Placement, parse_mapping
from mpiaiod.wire import Refusal

HOST_KEYS = ("host", "hosts")
_FILE_KEYS = ("hostfile", "machinefile", "add-hostfile")
_MAPPING_KEYS = {"map_by": "{}", "ppr": "ppr:{}", "npernode": "ppr:{}:node"}
_KNOWN = {
    *(*HOST_KEYS, "add-host", *_FILE_KEYS, *_MAPPING_KEYS, "pernode", "bind_to", "soft", "arch"),
    *("wdir", "path", "env", "timeout", "grace", "on_failure", "forward_signals"),
    *("command", "argv", "maxprocs", "thread_level"),  # a copy of INFO_ENV has these
}
_ADVICE = {
    "file": "give its settings as keys",
    "appnum": "APPNUM is the program's place in Spawn_multiple",
    "mpi_initial_errhandler": "set mpiaio.rc.errors in the children",
    "mapper": "use map_by",
    "rank_by": "use map_by",
    "ompi_prefix": "use path, or env",
    "ompi_param": "give MPIAIO_* variables in env",
    "ompi_non_mpi": "start such a program with subprocess",
    "ompi_stdin_target": "children read an empty file",
    "ompi_preload_binary": "put the program where every host sees it",
    "ompi_preload_files": "put the files where every host sees them",
}


def _warn(key: str, reason: str) -> None:
    warnings.warn(f"Spawn ignores the Info key {key!r}: {reason}", RuntimeWarning, stacklevel=1)


def warn_of_ignored(hints: dict[str, str]) -> None:
    for key in hints:
        if key not in _KNOWN:
            _warn(key, _ADVICE.get(key, "it has no meaning in mpiaio"))
    if hints.get("arch", own := os.uname().machine).strip() != own:
        _warn("arch", "choose the machines with the key host")


def hosts_named(hints: dict[str, str]) -> Placement:
    """Raises Refusal. As in Open MPI, "host" chooses among the hosts that the other keys add."""
    given = {key: text for key, value in hints.items() if (text := value.strip())}
    added = [hosts.read_hostfile(given[key]) for key in _FILE_KEYS if key in given]
    if "add-host" in given:
        added.append(hosts.with_slots(hosts.parse_hosts(given["add-host"])))
    placement = Placement()
    if added:
        placement["hostfile"] = hosts.add_up(entry for each in added for entry in each.items())
    if listed := [given[key] for key in HOST_KEYS if key in given]:
        placement["listed"] = hosts.parse_hosts(",".join(listed))
    return placement


def _is_true(key: str, text: str) -> bool:
    word = text.strip().lower()
    if not (word.isdecimal() or word in ("true", "yes", "false", "no")):
        raise errors.MPIError(errors.ERR_INFO_VALUE, f"{key} is {text!r}, not true or false")
    return bool(word.strip("0")) and word not in ("false", "no")


def mapping_of(hints: dict[str, str]) -> Placement:
    """How the ranks are dealt out to their hosts, and bound there."""
    placement = Placement()
    if "npernode" in hints:
        try:
            hosts.count_of(hints["npernode"].strip(), "npernode")
        except Refusal as refusal:
            raise errors.MPIError(errors.ERR_INFO_VALUE, str(refusal)) from None
    if _is_true("pernode", hints.get("pernode", "false")):
        placement |= parse_mapping("ppr:1:node")
    for key in (*_MAPPING_KEYS, "bind_to"):
        try:
            if key == "bind_to" and key in hints:
                placement["binding"] = check_binding(hints[key])
            elif key in hints:
                placement |= parse_mapping(_MAPPING_KEYS[key].format(hints[key].strip()))
        except Refusal as refusal:
            _warn(key, str(refusal))
    return placement


def soft_count(text: str, maxprocs: int) -> int:
    """The largest number up to `maxprocs` that the triplets of "soft" allow, as in `2:10:2,7`."""
    allowed: list[int] = []
    for triplet in text.split(","):
        try:
            first, *rest = map(int, triplet.split(":"))
            last, step = [*rest, 1] if len(rest) == 1 else rest or (first, 1)
            numbers = range(first, last + (1 if step > 0 else -1), step)[:: 1 if step > 0 else -1]
        except ValueError:
            detail = f"soft has {triplet!r}, not FIRST, FIRST:LAST or FIRST:LAST:STEP"
            raise errors.MPIError(errors.ERR_INFO_VALUE, detail) from None
        allowed += range(numbers.start, min(numbers.stop, maxprocs + 1), numbers.step)[-1:]
    if max(allowed, default=-1) < 0:
        raise errors.MPIError(errors.ERR_SPAWN, f"soft is {text!r}: no number up to {maxprocs}")
    return max(allowed)
