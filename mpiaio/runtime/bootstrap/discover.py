"""Finding out what started this process."""

import os
import socket
import stat

from mpiaio import errors
from mpiaio.runtime.bootstrap import other_launchers
from mpiaio.runtime.bootstrap.job import Job
from mpiaio.runtime.bootstrap.launched import LaunchedJob
from mpiaio.runtime.bootstrap.unmanaged import SingletonJob
from mpiaiod.context import JOIN_VARIABLE
from mpiaiod.wire import Refusal


def _join_by_pmi(descriptor: str) -> Job | None:
    try:
        is_open = stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode)
    except (OSError, ValueError):
        is_open = False
    if not (is_open and {"PMI_RANK", "PMI_SIZE"} <= os.environ.keys()):
        return None  # the variable was inherited without the descriptor
    from mpiaio.runtime.bootstrap.pmi import PmiJob

    sock = socket.socket(fileno=int(descriptor))
    sock.set_inheritable(False)
    sock.setblocking(True)
    return PmiJob(sock, int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"]))


def _claim() -> Job | None:
    """Join the job that the environment names, and remove its variables, so children run alone."""
    join_address = os.environ.pop(JOIN_VARIABLE, None)
    descriptor = os.environ.pop("PMI_FD", None)
    # The daemon's PMI_FD is never open: if there are both, that launcher is the nearer one.
    job = _join_by_pmi(descriptor) if descriptor else None
    if job is None and join_address is None:
        other_launchers.refuse_if_one_of_several()
        return None
    other_launchers.mark_as_claimed()
    return job or (LaunchedJob.claim(join_address) if join_address else None)


def discover() -> Job:
    """Claim this process's place in a job."""
    try:
        return _claim() or SingletonJob()
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_OTHER, str(refusal)) from None
