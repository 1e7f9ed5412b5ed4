"""The public functions of ports and of the name service."""

from mpiaio._binding import Operation, Request, block, request_of, start
from mpiaio.comm.dynamic.arguments import port_of, running_job, timeout_of
from mpiaio.constants import MAX_PORT_NAME
from mpiaio.objects.info import INFO_NULL, InfoLike, hints_of
from mpiaio.objects.text import text_of
from mpiaio.runtime import process
from mpiaio.runtime.bootstrap import daemon_client

__all__ = [
    "MAX_PORT_NAME",
    "Close_port",
    "Iclose_port",
    "Ilookup_name",
    "Ipublish_name",
    "Iunpublish_name",
    "Lookup_name",
    "Open_port",
    "Publish_name",
    "Unpublish_name",
]


def Open_port(info: InfoLike = INFO_NULL) -> str:
    """Open a port at which this process can `Accept`, and return its name.

    The name is all that a client needs, and whoever has it gets in: treat it as a password.

    Args:
        info: Its "interface", a name such as "eth0" or an address of this node, opens the port
            to clients on other nodes too.
    """
    from mpiaio.comm.dynamic import ports

    return ports.open_port(hints_of(info).get("interface") or None)


def _close_port(port_name: str) -> Operation[None]:
    from mpiaio.comm.dynamic import connecting

    return connecting.close_port(port_of(port_name))


def Close_port(port_name: str) -> None:
    """Close a port. Clients that wait there, and calls that wait for them, get `ERR_PORT`.

    Raises:
        Exception: `ERR_PORT` if this process has no such port open.
    """
    if not process.is_finalized():  # which has closed it; a destructor may still ask
        block(_close_port(port_name))


def Iclose_port(port_name: str) -> Request[None]:
    """The nonblocking `Close_port`."""
    return request_of(_close_port(port_name))


def _publish_name(service_name: str, port_name: str, info: InfoLike) -> Operation[None]:
    hints_of(info)  # no key has a meaning here, but a wrong type must raise
    name = text_of(service_name, "a service name")
    return start(daemon_client.publish(running_job(), name, port_of(port_name)))


def Publish_name(service_name: str, port_name: str, info: InfoLike = INFO_NULL) -> None:
    """Let this job, and this user's jobs on this node, find a port. It lasts as this process does.

    Raises:
        Exception: `ERR_SERVICE` if the name is taken.
    """
    block(_publish_name(service_name, port_name, info))


def Ipublish_name(service_name: str, port_name: str, info: InfoLike = INFO_NULL) -> Request[None]:
    """The nonblocking `Publish_name`."""
    return request_of(_publish_name(service_name, port_name, info))


def _unpublish_name(service_name: str, port_name: str, info: InfoLike) -> Operation[None]:
    hints_of(info)  # as in `_publish_name`
    name = text_of(service_name, "a service name")
    return start(daemon_client.unpublish(running_job(), name, port_of(port_name)))


def Unpublish_name(service_name: str, port_name: str, info: InfoLike = INFO_NULL) -> None:
    """Take a name back.

    Raises:
        Exception: `ERR_SERVICE` unless this process has published that port under it.
    """
    if not process.is_finalized():  # which has taken it back; a destructor may still ask
        block(_unpublish_name(service_name, port_name, info))


def Iunpublish_name(service_name: str, port_name: str, info: InfoLike = INFO_NULL) -> Request[None]:
    """The nonblocking `Unpublish_name`."""
    return request_of(_unpublish_name(service_name, port_name, info))


def _lookup_name(service_name: str, info: InfoLike) -> Operation[str]:
    name, timeout = text_of(service_name, "a service name"), timeout_of(hints_of(info))
    return daemon_client.lookup(running_job(), name, timeout or 0.0)


def Lookup_name(service_name: str, info: InfoLike = INFO_NULL) -> str:
    """Return the port that is published under a name.

    Args:
        service_name: The name.
        info: Its "timeout" is how many seconds to wait for the name to appear. By default
            the call does not wait.

    Raises:
        Exception: `ERR_NAME` if nobody has published it.
    """
    return block(_lookup_name(service_name, info))


def Ilookup_name(service_name: str, info: InfoLike = INFO_NULL) -> Request[str]:
    """The nonblocking `Lookup_name`."""
    return request_of(_lookup_name(service_name, info))
