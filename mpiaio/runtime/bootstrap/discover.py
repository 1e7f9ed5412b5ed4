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
    from mpiaio.runtime.bootstrap.pmi import PmiJob, join_seconds
    from mpiaio.runtime.bootstrap.pmi_client import PmiClient

    sock = socket.socket(fileno=int(descriptor))
    sock.set_inheritable(False)
    sock.setblocking(True)
    rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    return PmiJob(PmiClient(sock, rank, size, join_seconds()))


def _join_by_pmix() -> Job | None:
    if not other_launchers.offers_pmix():
        return None
    from mpiaio.runtime.bootstrap.pmi import PmiJob, join_seconds
    from mpiaio.runtime.bootstrap.pmix_client import PmixClient

    seconds = join_seconds()
    try:
        client = PmixClient(seconds)
    except Refusal as refusal:
        other_launchers.refuse_if_one_of_several(cause=str(refusal))
        return None
    return PmiJob(client)


def _claim() -> Job | None:
    """Join the job that the environment names, and remove its variables, so children run alone."""
    join_address = os.environ.pop(JOIN_VARIABLE, None)
    descriptor = os.environ.pop("PMI_FD", None)
    # The daemon passes on neither an open PMI_FD nor PMIX_NAMESPACE, so a launcher that offers one
    # is nearer than the daemon. PMI comes first, as Hydra's proxies may have PMIx from srun.
    job = (_join_by_pmi(descriptor) if descriptor else None) or _join_by_pmix()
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
