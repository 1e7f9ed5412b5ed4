"""Checks that several of these calls begin with."""

from mpiaio import errors
from mpiaio.objects.text import text_of
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap.job import Job

LONGEST_TIMEOUT = 1e9  # some decades, which every timer can still hold


def running_job() -> Job:
    if process.is_finalized():
        raise errors.MPIError(errors.ERR_OTHER, "MPI was finalized")
    return process.job()


def port_of(port_name: object) -> str:
    """A port's name, without what a file or a pipe may have put round it."""
    if isinstance(port_name, bytes):  # garbled ones are ERR_PORT like any other
        port_name = port_name.decode(errors="replace")
    return text_of(port_name, "a port name").lstrip("\ufeff").strip()


def timeout_of(hints: dict[str, str]) -> float | None:
    if "timeout" not in hints:
        return None
    try:
        if (seconds := float(hints["timeout"])) >= 0:
            return min(seconds, LONGEST_TIMEOUT)
    except ValueError:
        pass
    detail = f"timeout is {hints['timeout']!r}, not a number of seconds from 0 up"
    raise errors.MPIError(errors.ERR_INFO_VALUE, detail)
