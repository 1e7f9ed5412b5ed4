"""The addresses at which other nodes may reach this one. No name is ever resolved."""

import fcntl
import socket
import struct

from mpiaio import errors
from mpiaio.runtime import descriptors, settings

LOOPBACK = "127.0.0.1"
_SIOCGIFADDR = 0x8915


def _probe(family: socket.AddressFamily) -> socket.socket:
    return descriptors.within_hard_limit(lambda: socket.socket(family, socket.SOCK_DGRAM))


def interface_addresses() -> dict[str, str]:
    """The IPv4 address of each interface that has one."""
    found = {}
    with _probe(socket.AF_INET) as probe:
        for _, name in descriptors.within_hard_limit(socket.if_nameindex):
            try:
                request = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
            except OSError:
                continue
            found[name] = socket.inet_ntoa(request[20:24])
    return found


def address_of(interface: str) -> str:
    """The address of an interface, given by its name or by an address of this node."""
    addresses = interface_addresses()
    address = addresses.get(interface, interface)
    family = family_of(address)
    try:
        socket.inet_pton(family, address)
        with _probe(family) as probe:
            probe.bind((address, 0))
    except OSError:
        choices = ", ".join(f"{name} ({address})" for name, address in addresses.items())
        detail = f"{socket.gethostname()} has no interface {interface!r}; it has {choices}"
        raise errors.MPIError(errors.ERR_ARG, detail) from None
    return address


def candidates(launcher_route: str | None) -> list[str]:
    """Every address of this node: first the one that reached the launcher, and loopback last."""
    found = [launcher_route] if launcher_route else []
    found += interface_addresses().values()
    return sorted(dict.fromkeys(found), key=lambda address: address.startswith("127."))


def choose(interface: str | None, launcher_route: str | None) -> tuple[str, list[str]]:
    """Where to listen, on one interface or else on all, and the addresses that lead there."""
    if interface := interface or settings.interface():
        address = address_of(interface)
        return address, [address]
    offered = candidates(launcher_route)
    return "::" if any(":" in address for address in offered) else "0.0.0.0", offered


def listen(bound: str) -> socket.socket:
    listener = socket.create_server(
        (bound, 0), family=family_of(bound), backlog=4096, dualstack_ipv6=bound == "::"
    )
    listener.setblocking(False)
    return listener


def configure(sock: socket.socket) -> None:
    """Set up a TCP connection."""
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
