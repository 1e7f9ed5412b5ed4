"""Finding out what started this process."""

import os
import socket
import stat
import sys

from mpiaio import errors
from mpiaio.runtime.bootstrap.guest import AloneJob
from mpiaio.runtime.bootstrap.job import Job
from mpiaio.runtime.bootstrap.launched import LaunchedJob
from mpiaiod.context import CLAIMED_VARIABLE, JOIN_VARIABLE
from mpiaiod.wire import Refusal

# Together they name one launch by another launcher.
_LAUNCH_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "PMI_PORT")


def _outer_launch() -> str:
    return "/".join(os.environ.get(name, "") for name in _LAUNCH_VARIABLES)


def _several(variable: str) -> bool:
    value = os.environ.get(variable, "")
    return value.isdecimal() and int(value) > 1


def _join_by_pmi(descriptor: str) -> Job | None:
    try:
        is_open = stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode)
    except (OSError, ValueError):
        is_open = False
    if not is_open:  # the variable was inherited without it
        if _several("PMI_SIZE"):
            print(f"mpiaio: PMI_FD={descriptor} is not open: running alone", file=sys.stderr)
        return None
    from mpiaio.runtime.bootstrap.pmi import PmiJob

    sock = socket.socket(fileno=int(descriptor))
    sock.set_inheritable(False)
    sock.setblocking(True)
    return PmiJob(sock, int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"]))


def _refuse_other_launchers() -> None:
    """Each of their processes would take itself for the whole job."""
    if "PMI_PORT" in os.environ:
        launcher, advice = (
            "mpiexec -pmi-port",
            "leave out -pmi-port, or use `mpiaio-launch -n N {}`",
        )
    elif _several("OMPI_COMM_WORLD_SIZE"):
        launcher, advice = "Open MPI's launcher", "use `mpiaio-launch -n N {}`"
    elif "OMPI_COMM_WORLD_SIZE" not in os.environ and _several("SLURM_STEP_NUM_TASKS"):
        launcher, advice = "srun without PMI", "use `srun --mpi=pmi2 {}`"
    else:
        return
    import shlex

    command = shlex.join(sys.orig_argv)
    raise Refusal(f"mpiaio cannot join ranks that {launcher} started: {advice.format(command)}")


def _claim() -> Job | None:
    """The variables are taken out of the environment, so that children are worlds of one."""
    invitation = os.environ.pop(JOIN_VARIABLE, None)
    descriptor = os.environ.pop("PMI_FD", None)
    if invitation is None and descriptor is None:
        if os.environ.get(CLAIMED_VARIABLE) != _outer_launch():
            _refuse_other_launchers()
        return None
    os.environ[CLAIMED_VARIABLE] = _outer_launch()
    # The daemon passes on no PMI_FD: if there are both, that launcher is the nearer one.
    job = _join_by_pmi(descriptor) if descriptor else None
    return job or (LaunchedJob.claim(invitation) if invitation else None)


def discover() -> Job:
    """Claim this process's place in a job. A second call, as in a forked child, finds it alone."""
    try:
        return _claim() or AloneJob()
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_OTHER, str(refusal)) from None
