"""The environment of a program's ranks on one node."""

import os

from mpiaiod.context import JOIN_VARIABLE
from mpiaiod.launch.job import AppContext
from mpiaiod.launch.node import Node
from mpiaiod.launch.settings import Settings

# These give the place of a process in the job of whatever started the launcher, or our relay. All
# ranks would have the same values, by which they would join that job or all choose one GPU.
_STALE = {
    *(JOIN_VARIABLE, "PMI_FD", "PMI_PORT", "PMI_ID", "PMI_JOBID", "PMI_HOSTNAME", "PMI_SPAWNED"),
    *("PMIX_RANK", "PMIX_NAMESPACE", "PMIX_ID", "MPIRUN_RANK", "MPIRUN_NPROCS", "MP_CHILD"),
    *("PALS_RANKID", "ALPS_APP_PE", "FLUX_JOB_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    *("SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_NODEID", "SLURM_NNODES"),
    *("SLURM_NPROCS", "SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE"),
    *("SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"),
}
_STALE_PREFIXES = (
    *("OMPI_COMM_WORLD_", "MV2_COMM_WORLD_", "MVP_COMM_WORLD_", "JSM_NAMESPACE_"),
    *("PMI_LOCAL_", "PMIX_SERVER_URI", "PALS_LOCAL_", "FLUX_TASK_"),
)
_DEVICES = "_VISIBLE_DEVICES"  # as of CUDA and ROCm; each node has its own
_SEARCH_PATHS = ("PATH", "PYTHONPATH")
_ALWAYS_PASSED = (*_SEARCH_PATHS, "HOME", "SLURMD_NODENAME")


def _prepend(environment: dict[str, str], name: str, first: str) -> None:
    entries = [*first.split(os.pathsep), *filter(None, [environment.get(name)])]
    environment[name] = os.pathsep.join(dict.fromkeys(os.pathsep.join(entries).split(os.pathsep)))


def _elsewhere(node: Node, program: AppContext) -> dict[str, str]:
    """On another host, a rank gets what a process that is started there has, and some of ours."""
    ours = program.context["environment"]
    environment = {name: value for name, value in ours.items() if name.startswith("FI_")}
    if program.passes == "all" or node.is_allocated:
        environment = {name: value for name, value in ours.items() if not name.endswith(_DEVICES)}
        environment.pop("HOSTNAME", None)
    environment |= node.context["environment"]
    environment |= {name: value for name, value in ours.items() if name.startswith("MPIAIO_")}
    for name in _SEARCH_PATHS:
        if ours.get(name):
            _prepend(environment, name, ours[name])
    return environment


def _is_needed(name: str) -> bool:
    return name in _ALWAYS_PASSED or name.startswith("MPIAIO_") or name.endswith(_DEVICES)


def environment_on(node: Node, program: AppContext, settings: Settings) -> dict[str, str]:
    is_origin = node is program.origin
    inherited = program.context["environment"] if is_origin else _elsewhere(node, program)
    environment = {
        name: value
        for name, value in inherited.items()
        if name not in _STALE and not name.startswith(_STALE_PREFIXES)
        if program.passes != "none" or _is_needed(name)
    }
    environment |= {} if is_origin else settings.exports
    environment |= program.exports
    environment["PWD"] = program.context["directory"]
    environment.setdefault("PYTHONUNBUFFERED", "1")  # Python would hold back output to a pipe
    return environment
