"""What several of these calls begin with: their arguments, and the addresses of their ranks."""

from mpiaio import errors
from mpiaio.collectives.agreement import agree
from mpiaio.collectives.context import CollectiveContext
from mpiaio.objects.text import text_of
from mpiaio.runtime import descriptors, peers, process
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


def timeout_of(hints: dict[str, str], key: str = "timeout") -> float | None:
    if key not in hints:
        return None
    try:
        if (seconds := float(hints[key])) >= 0:
            return min(seconds, LONGEST_TIMEOUT)
    except ValueError:
        pass
    detail = f"{key} is {hints[key]!r}, not a number of seconds from 0 up"
    raise errors.MPIError(errors.ERR_INFO_VALUE, detail)


async def export_group(
    coll: CollectiveContext, root: int, on_tcp: bool, interface: str | None = None
) -> peers.Exported:
    """At the root: how to reach each rank. An `interface` is one of the root's node."""
    if coll.local[root].node != process.own_peer().node:
        interface = None
    own, failure = None, None
    try:
        own = peers.export_self(on_tcp, interface)
    except OSError as error:
        failure = errors.MPIError(errors.ERR_OTHER, f"cannot listen: {descriptors.describe(error)}")
    except errors.MPIError as error:
        failure = error
    members: peers.Exported = []
    await agree(coll, own, members.extend, error=failure, root=root)
    return members
