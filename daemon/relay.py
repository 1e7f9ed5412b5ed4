"""What ssh or srun runs on another node: starts a daemon, and joins it to the launcher."""

import contextlib
import os
import signal
import socket
import sys

from mpiaiod import context as contexts
from mpiaiod import places, processors, wire
from mpiaiod.armor import Armor
from mpiaiod.own_daemon import OwnDaemon
from mpiaiod.reactor import BufferedWriter, Reactor, read_some
from mpiaiod.wire import Refusal


def _welcome(in_step: bool) -> bytes:
    route = launcher = None
    if in_step:
        launcher = os.environ.get("SLURM_LAUNCH_NODE_IPADDR")
        route = places.address_towards(launcher) if launcher else None
    elif len(connection := os.environ.get("SSH_CONNECTION", "").split()) == 4:
        launcher, _, route, _ = connection
    return wire.pack(
        {
            "op": "welcome",
            "node": places.node_identity(),
            "route": route,
            "launcher_address": launcher,
            "context": contexts.capture(),
            "cores": processors.cores(),
        }
    )


def _relay(in_step: bool) -> int:
    daemon = OwnDaemon(remote=True)
    sock = daemon.socket
    reactor = Reactor()
    armor = Armor()
    to_launcher, to_daemon = BufferedWriter(reactor, 1), BufferedWriter(reactor, sock.fileno())
    hung_up = False

    def from_launcher() -> None:
        nonlocal hung_up
        data = read_some(0)
        if data:
            to_daemon.write(armor.unwrap(data))
        elif data is not None:  # the daemon ends the ranks, and then closes its side
            hung_up = True
            reactor.on_readable(0, None)
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_WR)

    def from_daemon() -> None:
        data = read_some(sock.fileno())
        if data:
            to_launcher.write(Armor.wrap(data))
        elif data is not None:
            reactor.stop()

    reactor.on_signal(signal.SIGTERM, lambda: os.kill(daemon.pid, signal.SIGTERM))
    os.set_blocking(0, False)
    reactor.on_readable(0, from_launcher)
    reactor.on_readable(sock.fileno(), from_daemon)
    to_launcher.write(Armor.wrap(_welcome(in_step)))
    reactor.run()
    daemon.wait()
    if not hung_up:
        raise Refusal("its daemon has gone")
    return 0


def main() -> int:
    try:
        return _relay(in_step=sys.argv[1:] == ["--step"])
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
